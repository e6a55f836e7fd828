"""Let a fuzzer see the exceptions that tflops would turn into a model's error row."""

from unittest.mock import patch


def raw_faults():
    """Within this context manager, an unexpected exception goes on as it was raised."""

    def raise_again(error):
        raise error

    return patch("tflops.base.errors.error_for_a_fault", raise_again)
