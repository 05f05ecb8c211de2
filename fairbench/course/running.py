"""nbgrader's execution of a notebook, which goes on whatever a student's code does."""

import os
import site
import time
from typing import Any

from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode, v4
from nbgrader.preprocessors import Execute

STOPPED = "NotRun"

_MAX_OUTPUTS, _MAX_TEXT = 100, 10_000
_GRACE_SECONDS = 30  # for an interrupted cell to end
# What Python needs to start and to find its packages, and the limits on threads.
_INHERITED = (
    *("PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONNOUSERSITE", "LD_LIBRARY_PATH", "SYSTEMROOT"),
    *("LANG", "LC_ALL", "LC_CTYPE", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
)
_SCRATCH = ("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP")


class SubmissionRunner(Execute):
    """Keeps the marks earned before a kernel dies or hangs, and bounds each cell's output.

    nbgrader alone would discard the whole submission.
    """

    def preprocess(self, nb: NotebookNode, resources: Any = None, km: Any = None) -> Any:
        self._ended = ""
        self.iopub_timeout = min(self.timeout, _GRACE_SECONDS)
        self.shutdown_kernel, self.store_widget_state = "immediate", False
        self.config.KernelManager.transport_encryption = "auto"
        return super().preprocess(nb, resources, km)

    def setup_kernel(self, **options: Any) -> Any:
        """Keep the instructor's variables, which may hold keys, from the kernel and its output."""
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment |= dict.fromkeys(_SCRATCH, self.resources["metadata"]["path"])
        environment["PYTHONUSERBASE"] = site.getuserbase()  # which would follow HOME
        environment["USERNAME"] = "student"  # torch asks for a name, which Windows has only here
        return super().setup_kernel(**(options | {"env": environment}))

    def preprocess_cell(self, cell: NotebookNode, resources: Any, index: int) -> Any:
        if not self._ended:
            self._deadline = time.monotonic() + (self._get_timeout(cell) or 0) + self.iopub_timeout
            try:
                return super().preprocess_cell(cell, resources, index)
            except DeadKernelError:
                self._ended = f"The kernel died in cell {index + 1}."
            except CellTimeoutError:
                self._ended = f"Cell {index + 1} ran out of time, and could not be interrupted."
        if cell.cell_type == "code":  # without an error, a check that never ran would pass
            error = {"ename": STOPPED, "evalue": self._ended, "traceback": [self._ended]}
            cell.outputs.append(v4.new_output("error", **error))
        return cell, resources

    def output(self, outs: list[Any], msg: dict[str, Any], display_id: Any, index: int) -> Any:
        if time.monotonic() > self._deadline:  # a flood of output keeps the timeout from firing
            raise CellTimeoutError("The cell's output does not end.")
        if msg["msg_type"] != "error" and len(outs) >= _MAX_OUTPUTS:
            return None
        if msg["msg_type"] == "stream":
            msg["content"]["text"] = msg["content"]["text"][:_MAX_TEXT]
        return super().output(outs, msg, display_id, index)
