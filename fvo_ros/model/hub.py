"""Files from the Hugging Face Hub: downloaded once, then found without a network."""

import logging
from pathlib import Path

from fvo_ros.errors import ModelError
from fvo_ros.model.messages import brief

log = logging.getLogger(__name__)

RELEASES = {  # name: file, licence
    "calfvo-croco": ("calfvo_croco.pth", "CC BY-NC-SA 4.0, for non-commercial use only"),
    "calfvo-dinov2": ("calfvo_dinov2.pth", "Apache-2.0"),
}
_REPOSITORY = "voviktyl/CalfVO"


def download(repository: str, name: str, licence: str = "stated on its page on the Hub") -> Path:
    from huggingface_hub import errors, hf_hub_download, hf_hub_url, try_to_load_from_cache

    try:
        if isinstance(cached := try_to_load_from_cache(repository, name), str):
            return Path(cached)
        log.warning("downloading %s from %s, once. Its licence is %s", name, repository, licence)
        return Path(hf_hub_download(repository, name))
    except errors.HFValidationError as error:
        raise ModelError(f"{repository} is neither a file nor a name on the Hub: check its spelling") from error
    except Exception as error:  # the client's transport, and so its error types, change between versions
        response = getattr(error, "response", getattr(error.__cause__, "response", None))
        if response is not None:
            cause = f"the Hub refuses it with status {response.status_code}"
        elif isinstance(error, errors.LocalEntryNotFoundError):
            cause = "the Hub cannot be reached"
        else:
            cause = brief(error)
        remedy = f"try again, or copy {hf_hub_url(repository, name)} here and give its path"
        raise ModelError(f"cannot download {name} ({cause}): {remedy}") from error


def download_release(name: str) -> Path:
    return download(_REPOSITORY, *RELEASES[name])
