"""What a training run is told. Importing this loads no heavy library."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fvo_ros.errors import SettingsError
from fvo_ros.settings import Checked, setting

FORMAT = 1  # of recipes, and of a run's folder
PREPARING = ("image_rotation", "mask", "bit_depth")  # the odometry's settings that change what a model sees


@dataclass(frozen=True)
class Recipe(Checked):
    architecture: str = setting("small", "of a new model", choices=("small", "paper"))
    encoder: str = setting("", "a new paper model's frozen encoder: a DINOv2 on the Hub, or a DINOv2 or DUSt3R file")
    dim: int = setting(128, "a new decoder's width", limits=(8, 4096))
    depth: int = setting(6, "a new decoder's blocks", limits=(1, 64))
    heads: int = setting(16, "a new paper decoder's attention heads", limits=(1, 64))

    steps: int = setting(1000, "of the optimiser", limits=(1, 1e9))
    batch: int = setting(8, "windows a step for the decoder, in each process", limits=(1, 4096))
    optimiser: str = setting("adamw", "muon orthogonalises the hidden layers' updates", choices=("adamw", "muon"))
    learning_rate: float = setting(1e-4, "the decoder's, at its peak", limits=(0, 1))
    weight_decay: float = setting(0.03, "on the hidden layers", limits=(0, 1))
    warmup: int = setting(50, "steps over which the learning rates rise", limits=(0, 1e9))
    seed: int = setting(0, "for the first weights and every draw of data", limits=(0, 2**32))
    precision: str = setting(
        "auto", "auto is mixed on a GPU and float32 on a CPU", choices=("auto", "float32", "bfloat16", "float16")
    )
    compile: bool = setting(False, "compile the networks with torch.compile, on a GPU")

    encoder_learning_rate: float = setting(0.0, "on rendered scenes; 0 freezes small's encoder", limits=(0, 1))
    rendered: int = setting(32, "new windows rendered for each step, in each process", limits=(1, 1024))
    replay: int = setting(4096, "encoded windows kept for the decoder to draw from", limits=(1, 1e6))
    textures: int = setting(384, "in the rendered scenes", limits=(1, 4096))

    held_out: float = setting(0.2, "the share at each recording's end that is only scored", limits=(0.01, 0.9))
    max_stride: int = setting(6, "a pair's frames lie up to this many apart in a recording", limits=(1, 16))
    cache_gb: float = setting(20.0, "of disk for the frozen encoder's results on recordings", limits=(0, 1e6))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dim % 4:
            raise SettingsError(f"dim must be divisible by 4, and {self.dim} is not")
        if self.replay < self.rendered:
            raise SettingsError(f"replay ({self.replay}) must hold a step's rendered windows ({self.rendered})")


def bundled_recipes() -> dict[str, Path]:
    """From config/train of a checkout, or of the share folder that pip or colcon installed beside this package."""
    package = Path(__file__).parents[1]
    folders = [
        package.resolve().parent / "config/train",
        *(up / "share/fvo_ros/config/train" for up in package.parents),
    ]
    return next(({file.stem: file for file in sorted(f.glob("*.yaml"))} for f in folders if f.is_dir()), {})


def read_recipe(name: str) -> dict[str, Any]:
    """The values in a bundled recipe or a YAML file."""
    from ruamel.yaml import YAML, YAMLError  # unlike PyYAML it reads 1e-4 as a number, and refuses repeated keys

    bundled = bundled_recipes()
    path = bundled.get(name, Path(name).expanduser())
    if not path.is_file():
        raise SettingsError(f"no recipe at {path}: give a YAML file, or one of {', '.join(bundled)}")
    try:
        values = YAML(typ="safe").load(path)
    except YAMLError as error:
        raise SettingsError(f"{path} is not valid YAML: {' '.join(str(error).split())[:300]}") from None
    if not isinstance(values, dict):
        raise SettingsError(f"{path} is not a recipe, which has lines such as 'steps: 1000'")
    if (version := str(values.pop("format", FORMAT))) != str(FORMAT):
        raise SettingsError(f"{path} is in format {version}: update fvo_ros to read it")
    # Counts are often written as 2e5, which YAML reads as a float.
    return {key: int(x) if isinstance(x, float) and x.is_integer() else x for key, x in values.items()}
