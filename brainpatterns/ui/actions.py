"""A panel's buttons: what each needs, and the progress and outcome of the job that it starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import slicer
from slicer.i18n import tr as _

from brainpatterns.errors import InputError
from brainpatterns.options import for_panel
from brainpatterns.ui.binding import FORMS, load_form
from brainpatterns.ui.fitting import fit_to_text, is_in_sight, lay_out, scroll_to
from brainpatterns.ui.jobs import Job
from brainpatterns.ui.wording import set_text
from brainpatterns.worker import packages

# Something that must be filled in, and what to call it while it is not.
Need: TypeAlias = tuple[Callable[[], object], str]


def unless(is_waived: Callable[[], object], needs: Sequence[Need]) -> list[Need]:
    def waivable(is_met: Callable[[], object], name: str) -> Need:
        return lambda: is_waived() or is_met(), name

    return [waivable(*need) for need in needs]


@dataclass(frozen=True)
class _Action:
    button: Any
    text: str
    needs: Sequence[Need]


class Actions:
    """Runs one job at a time. Its status appears under the button that was pressed."""

    def __init__(self, ui: Any, on_change: Callable[[], None]) -> None:
        self._ui, self._on_change = ui, on_change
        self._actions: list[_Action] = []
        self._form: Any = None
        self._pressed: Any = None
        self.status: Any = None
        self.job: Job | None = None
        self.missing: list[str] = []
        ui.install_button.connect("clicked()", lambda: self.press(ui.install_button, None))
        self.check_packages()

    def add(self, button: Any, make: Callable[[], Job | None], *needs: Need) -> None:
        self._actions.append(_Action(button, button.text, needs))
        button.connect("clicked()", lambda: self.press(button, make))

    def refresh(self) -> None:
        for action in self._actions:
            lacking = next((name for is_met, name in action.needs if not is_met()), None)
            action.button.enabled = not (lacking or self.job)
            action.button.text = (
                _("{action} (needs {what})").format(action=action.text, what=lacking)
                if lacking
                else action.text
            )
        self._ui.install_button.enabled = not self.job

    def check_packages(self) -> None:
        self.missing = packages.missing()
        notice = _("BrainPatterns needs these Python packages, which Slicer lacks: {names}.")
        set_text(self._ui.packages_notice, notice.format(names=self._names()) if self.missing else "")
        self._ui.install_button.visible = bool(self.missing)

    def press(self, button: Any, make: Callable[[], Job | None] | None) -> None:
        """Start a job, after installing any missing packages, and report on it under `button`."""
        self._put_status_under(button)
        if self.missing:
            self.check_packages()  # The other panel may have installed them.
        if not self.missing:
            self._start(make)
        elif slicer.util.confirmOkCancelDisplay(
            _(
                "Download these packages from PyPI and install them in Slicer's Python?\n\n{names}\n\n"
                "Slicer's own numpy, scipy and SimpleITK stay as they are."
            ).format(names=self._names()),
            _("BrainPatterns"),
        ):
            self._start(lambda: Job("packages.install"), then=make)
        else:
            self._tell(
                _("Nothing was installed, so this cannot run yet. Press “Install packages” when ready.")
            )

    def cancel(self) -> None:
        if self.job:
            self.status.cancel_button.enabled = False
            self.job.cancel()

    def clear(self) -> None:
        self.cancel()
        if self._form:
            self._form.hide()

    def dismiss(self, *buttons: Any) -> None:
        """Hide what was last said, if it was said under one of these buttons."""
        if not self.job and self._pressed in buttons:
            self._form.hide()

    def _names(self) -> str:
        return ", ".join(text.partition(">")[0] for text in self.missing)

    def _put_status_under(self, button: Any) -> None:
        # A new form each time: one that has been in several collapsible sections takes seconds to show.
        if self._form:
            self._form.hide()
            self._form.deleteLater()
        self._form, self._pressed = load_form(FORMS / "Status.ui"), button
        self.status = slicer.util.childWidgetVariables(self._form)
        self.status.cancel_button.connect("clicked()", self.cancel)
        layout = button.parent().layout()
        layout.insertWidget(layout.indexOf(button) + 1, self._form)
        self._tell()

    def _start(
        self, make: Callable[[], Job | None] | None, then: Callable[[], Job | None] | None = None
    ) -> None:
        try:
            job = make() if make else None
        except InputError as error:
            self._tell(error=str(error))
            return
        if job is None:
            return
        self.job, job.on_progress = job, self._show_progress
        job.on_end = lambda ended: self._end(ended, then)
        self._tell()
        self._show_progress(_("Working"), 0, 0)
        self.refresh()
        job.start()

    def _show_progress(self, stage: str, done: int, total: int) -> None:
        self.status.stage.text = f"{stage}…"
        # A single step shows no progress, so the bar only shows that work goes on.
        self.status.progress_bar.setRange(0, total if total > 1 else 0)
        self.status.progress_bar.value = done

    def _end(self, job: Job, then: Callable[[], Job | None] | None) -> None:
        self.job = None
        if self.missing:
            self.check_packages()
        if job.result is not None:
            result = job.result
            failures = result.get("failures", [])
            error = failures[0] if len(failures) == 1 else ""
            if len(failures) > 1:
                error = _("{count} scans were not used. See why below.").format(count=len(failures))
            self._tell(
                result.get("message", ""), error, failures * (len(failures) > 1) + result.get("notes", [])
            )
            self._start(then)
        else:
            self._tell("" if job.error else _("Cancelled."), job.error or "")
        self._on_change()

    def _tell(self, message: str = "", error: str = "", details: Sequence[str] = ()) -> None:
        status = self.status
        set_text(status.message, message)
        set_text(status.error, error)
        status.details.plainText = for_panel("\n".join(details))
        status.details.visible = bool(details)
        status.running.visible = self.job is not None
        self._form.visible = bool(self.job or message or error or details)
        lay_out(self._form)
        if details:
            fit_to_text(status.details)  # Only now is its width known.
            lay_out(self._form)
        if (error or details) and is_in_sight(self._pressed):
            scroll_to(self._form)  # The remedy comes last.
