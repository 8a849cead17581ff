// The ranking as a DataTable, which sorts, pages and selects. `view` says which rows pass the filters.
const ranking = (() => {
  const DataTable = window.$.fn.dataTable;
  const LONGEST_SETTING = 26;
  let table, shape, filtered, isFilling;

  // A cell's `data-order` is a group and a value. Groups keep their order, so final scores precede partial ones, and
  // empty cells come last, in both directions.
  const byGroup = (sign) => (one, other) => one[0] - other[0] || sign * (one[1] - other[1]);
  DataTable.type("grouped", {order: {pre: (key) => key.split(" ").map(Number), asc: byGroup(1), desc: byGroup(-1)}});

  const headersOf = (node) => [...node.tHead.rows[0].cells];

  function shortenSettings(node) {
    headersOf(node).forEach((header, column) => {
      const cells = header.className === "setting" ? [...node.tBodies[0].rows].map((row) => row.cells[column]) : [];
      apart(cells.map((cell) => cell.title), LONGEST_SETTING).forEach((text, row) => (cells[row].textContent = text));
    });
  }

  function create(node, order) {
    const rowsAPage = trials.length > 200 ? 50 : 200;
    const bestFirst = data.mode === "max" ? ["desc", "asc"] : ["asc", "desc"];
    table = new DataTable(node, {
      columns: [
        {orderable: false, searchable: false, render: DataTable.render.select()},
        ...headersOf(node).slice(1).map(({className}, index) => (
          {className, type: "grouped", searchable: false, orderSequence: index === 2 ? bestFirst : ["asc", "desc"]})),
      ],
      order: order.length ? order : [[1, "asc"]],
      orderDescReverse: false,
      orderClasses: false,
      autoWidth: false,
      pageLength: rowsAPage,
      select: {style: "multi", selector: "td:first-child", info: false},
      layout: {topStart: null, topEnd: null, bottomStart: null, bottomEnd: trials.length > rowsAPage ? "paging" : null},
      language: {emptyTable: "No trial has been started.", zeroRecords: "No trial passes the filters."},
    });
    table.on("select deselect", () => {
      if (!isFilling) view.select(table.rows({selected: true, order: "index"}).indexes().toArray().map((index) => trials[index]));
    });
    table.on("click", "tbody td:not(:first-child, .dt-empty)", ({target, currentTarget}) => {
      if (target.closest("button") || getSelection().isCollapsed) openTrial(trials[table.cell(currentTarget).index().row]);
    });
  }

  function applyFilters(fromFirstPage) {
    const passing = new Set((filtered = view.shown).map((trial) => trial.place));
    table.search.fixed("view", (text, row, index) => passing.has(index)).draw(fromFirstPage);
  }

  // Takes the rows of a table as `body.html` has it, and keeps the order, the page, the selection and the focus.
  function fill(node) {
    const names = headersOf(node).map((header) => header.title);
    const before = [shape, (shape = JSON.stringify([names, !trials.length, trials.length > 200]))][0];
    const focused = table?.table().body().contains(document.activeElement) && document.activeElement;
    const [id, column] = focused ? [focused.closest("tr").querySelector("button").textContent, focused.closest("td").cellIndex] : [];
    const scroller = () => table.table().container().querySelector(".dt-layout-table");
    const {scrollTop, scrollLeft} = table ? scroller() : {scrollTop: 0, scrollLeft: 0};
    shortenSettings(node);
    isFilling = true;
    if (before === shape) {
      table.clear().rows.add([...node.tBodies[0].rows].map((row) => document.adoptNode(row)));
    } else {
      const order = (table?.order() ?? []).map(([index, way]) => [names.indexOf(JSON.parse(before)[0][index]), way]);
      table?.table().container().before(node);
      table?.destroy(true);
      create(node, order.filter(([index]) => index > 0));
    }
    table.rows([...view.selected.keys()].map((trial) => trial.place)).select();
    applyFilters(false);
    isFilling = false;
    Object.assign(scroller(), {scrollTop, scrollLeft});
    const place = trials.findIndex((trial) => trial.id === id);
    if (place >= 0) table.row(place).node().cells[column].querySelector("input, button")?.focus({preventScroll: true});
  }

  fill(document.getElementById("ranking"));
  view.onChange(() => {
    if (filtered !== view.shown) applyFilters(true);
    if (!view.selected.size && table.rows({selected: true}).any()) table.rows().deselect();
  });
  return {fill};
})();
