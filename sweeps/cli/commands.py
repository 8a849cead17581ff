"""The commands, in the order of the help."""

import typer

from . import deciding, running, scripts, submitting

app = typer.Typer(
    help="Hyperparameter sweeps for multi-rank finetuning. Try `sweep run afqmc.yaml`, or `sweep init`.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (
    *(running.init, running.plan, running.run, submitting.submit, running.add, running.stop, running.finish),
    *(deciding.results, deciding.logs, deciding.ui, deciding.report, deciding.confirm),
    *(deciding.evaluate, deciding.export, deciding.clean),
    *(scripts.import_, scripts.parse, scripts.check, running.replay, running.doctor),
):
    app.command(command.__name__.rstrip("_"))(command)
app.command("slurm-job", hidden=True)(submitting.slurm_job)
