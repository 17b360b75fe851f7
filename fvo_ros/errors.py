"""Faults that a user can mend. Each message is one line that names the cause and, where there is one, the remedy."""


class FvoError(Exception):
    """The base of every error that the commands and the node print without a traceback."""


class SettingsError(FvoError):
    """An unknown setting, a value out of range, or one that the model cannot use."""


class InputError(FvoError):
    """An image, recording, calibration or trajectory that cannot be used."""


class OutputError(FvoError):
    """Results that cannot be written, or would overwrite others."""


class ModelError(FvoError):
    """A missing, corrupt or unknown model file."""


class EngineError(FvoError):
    """An engine that cannot run here, or disagrees with the reference."""
