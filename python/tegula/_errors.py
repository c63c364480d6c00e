"""The exceptions that defining or launching a kernel raises."""


class Error(Exception):
    """Any failure of Tegula."""

    __module__ = "tegula"


class ArgumentTypeError(Error, TypeError):
    """An argument is missing, is not an array or a number, or has the wrong element type."""

    __module__ = "tegula"


class ArgumentValueError(Error, ValueError):
    """An argument's shape, layout, device or value does not suit the kernel."""

    __module__ = "tegula"


class KernelError(Error):
    """A kernel breaks a rule of the language. The text shows the line."""

    __module__ = "tegula"


class OutOfMemoryError(Error, MemoryError):
    """The launch needs more memory than there is."""

    __module__ = "tegula"
