"""The odometry's matrices are small, and an idle BLAS thread spins on a whole core."""

from threadpoolctl import ThreadpoolController


class OneThread:
    """Holds BLAS to one thread within a `with`. threadpoolctl's own context costs 0.1 ms each time."""

    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers

    def __enter__(self) -> None:
        self._before = [(library, library.num_threads) for library in self._libraries]
        for library in self._libraries:
            library.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        for library, threads in self._before:
            library.set_num_threads(threads)
