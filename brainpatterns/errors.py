"""The failures that users are meant to see."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message names it, the cause and the remedy.

    Examples
    --------
    >>> api.read_volume("absent.nii")
    Traceback (most recent call last):
    brainpatterns.errors.InputError: absent.nii does not exist. Check the name and the folder.
    """


class MisfitError(InputError):
    """A scan does not fit the model's reference, so any answer about it would be wrong.

    Examples
    --------
    >>> noise = api.Volume(np.random.default_rng(0).random((70, 80, 70)), np.diag([2, 2, 2, 1]))
    >>> api.predict(model, noise)
    Traceback (most recent call last):
    brainpatterns.errors.MisfitError: the volume does not fit the model's reference: ...
    """


class Cancelled(Exception):
    """Raised from a progress callback to stop the work.

    Examples
    --------
    >>> def stop(stage, done, total):
    ...     raise api.Cancelled
    >>> api.predict(model, demo.patient, run=api.Run(progress=stop))
    Traceback (most recent call last):
    brainpatterns.errors.Cancelled
    """
