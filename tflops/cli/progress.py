"""A progress bar on standard error."""

from shutil import get_terminal_size

from tqdm import tqdm

_BAR = "{bar} {n_fmt}/{total_fmt} files, {remaining} left"


class Bar:
    def __init__(self) -> None:
        columns, lines = get_terminal_size()
        tqdm.monitor_interval = 0  # its thread would be alive when the workers are forked
        self._bar = tqdm(leave=False, ncols=columns - 1, nrows=lines, bar_format=_BAR)

    def __call__(self, done: int, total: int) -> None:
        is_first, self._bar.total = self._bar.total is None, total
        self._bar.update(done - self._bar.n)
        if is_first:
            self._bar.refresh()

    def clear(self) -> None:
        self._bar.close()
