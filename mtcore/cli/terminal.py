"""Shows a run's events in a terminal."""

from rich.console import Console
from rich.progress import Progress as ProgressBars
from rich.progress import TaskID
from rich.table import Table

from mtcore.metrics import MEASURES
from mtcore.reporting.events import Check, Event, Failed, Finished, Note, Progress, Stage, Step


class Terminal:
    def __init__(self) -> None:
        # Markup and emoji are off, because users' text may contain [brackets] and :colons:.
        self._console = Console(
            stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True
        )
        self._bars = ProgressBars(
            console=self._console, transient=True, disable=not self._console.is_terminal
        )
        self._tasks: dict[str, TaskID] = {}
        self._skipped = 0

    def show(self, event: Event) -> None:
        match event:
            case Stage(state="started"):
                self._bars.start()
                self._tasks[event.name] = self._bars.add_task(event.name, total=None)
                self._skipped = 0
            case Stage():
                self._bars.remove_task(self._tasks.pop(event.name))
                if event.state == "finished":
                    duration = "cached" if event.cached else f"{event.seconds:.1f} s"
                    self._console.print(f"{event.name}: {duration}")
            case Progress() if event.skipped > self._skipped:
                # The bar measures its speed again, or the skipped items would count as fast work.
                self._bars.reset(self._tasks[event.stage], completed=event.done, total=event.total)
                self._skipped = event.skipped
            case Progress():
                self._bars.update(self._tasks[event.stage], completed=event.done, total=event.total)
            case Step() if self._tasks:
                loss = event.values.get("loss") or 0
                name, task = next(iter(self._tasks.items()))
                self._bars.update(task, description=f"{name}, step {event.step}, loss {loss:.3f}")
            case Check():
                values = ", ".join(
                    f"{event.metric if name == 'score' else name} {value:.2f}"
                    for name, value in event.values.items()
                )
                self._console.print(f"Held-out check at step {event.step}: {values}")
            case Note():
                self._console.print(
                    event.message, style="yellow" if event.level == "warning" else None
                )
            case Failed():
                self._bars.stop()
                self._console.print(f"Error: {event.message}", style="red")
            case Finished():
                self._bars.stop()
                _print_results(event)


def _print_results(event: Finished) -> None:
    table = Table("Test", "System", "Metric", "Score", box=None)
    for result in event.results:
        metric = MEASURES[result.metric]
        table.add_row(
            str(result.test),
            result.system,
            result.title_with_annotator(metric.title),
            metric.display(result.score),
        )
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table)
    console.print(event.summary.verdict, soft_wrap=True)
