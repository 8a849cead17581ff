// The ranking as a DataTable, which sorts, pages and selects. `view` says which rows pass the filters.
{
  const DataTable = window.$.fn.dataTable;
  const ROWS_A_PAGE = trials.length > 200 ? 50 : 200;
  const node = document.getElementById("ranking");
  const kinds = [...node.tHead.rows[0].cells].slice(1).map((header) => header.className);

  // A cell's `data-order` is a group and a value. Groups keep their order, so final scores precede partial ones, and
  // empty cells come last, in both directions.
  const byGroup = (sign) => (one, other) => one[0] - other[0] || sign * (one[1] - other[1]);
  DataTable.type("grouped", {order: {pre: (key) => key.split(" ").map(Number), asc: byGroup(1), desc: byGroup(-1)}});
  const bestFirst = data.mode === "max" ? ["desc", "asc"] : ["asc", "desc"];

  const table = new DataTable(node, {
    columns: [
      {orderable: false, searchable: false, render: DataTable.render.select()},
      ...kinds.map((className, index) => (
        {className, type: "grouped", searchable: false, orderSequence: index === 2 ? bestFirst : ["asc", "desc"]})),
    ],
    order: [[1, "asc"]],
    orderDescReverse: false,
    orderClasses: false,
    autoWidth: false,
    pageLength: ROWS_A_PAGE,
    select: {style: "multi", selector: "td:first-child", info: false},
    layout: {topStart: null, topEnd: null, bottomStart: null, bottomEnd: trials.length > ROWS_A_PAGE ? "paging" : null},
    language: {emptyTable: "No trial has been started.", zeroRecords: "No trial passes the filters."},
  });

  let filtered = view.shown;
  view.onChange(() => {
    if (filtered !== view.shown) {
      const passing = new Set((filtered = view.shown).map((trial) => trial.place));
      table.search.fixed("view", (text, row, index) => passing.has(index)).draw();
    }
    if (!view.selected.size && table.rows({selected: true}).any()) table.rows().deselect();
  });
  table.on("select deselect", () => view.select(table.rows({selected: true, order: "index"}).indexes().toArray().map((index) => trials[index])));
  table.on("click", "tbody td:not(:first-child)", ({target, currentTarget}) => {
    if (!target.closest("button") && getSelection().isCollapsed) openTrial(trials[table.cell(currentTarget).index().row]);
  });
}
