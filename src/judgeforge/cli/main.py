"""The commands, in the order in which they are used. Each imports its work when it runs."""

import typer

from judgeforge.cli import (
    applications,
    auditing,
    inspecting,
    judging,
    monitoring,
    training,
    workflows,
)

app = typer.Typer(
    help="Turn human ratings into a small LLM judge, and measure how far it can be trusted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(training.demo)
app.command()(training.run)
app.command()(training.prepare)
app.command()(training.sft)
app.command()(training.grpo)
app.command("eval")(judging.evaluate)
app.command()(judging.score)
app.command()(judging.calibrate)
app.command()(auditing.audit)
app.command()(auditing.compare)
app.command()(judging.bench)
app.command()(judging.serve)
app.command()(training.export)
app.command()(monitoring.monitor)
app.command()(applications.rag)
app.command()(applications.testgen)
app.command()(applications.agent)
app.command()(workflows.optimize)
app.command()(workflows.solve)
app.command()(inspecting.criteria)
app.command()(inspecting.doctor)
