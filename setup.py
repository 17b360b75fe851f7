from glob import glob

from setuptools import find_packages, setup

setup(
    name="fvo_ros",
    version="0.1.0",
    description="Real-time metric visual odometry from one camera, for ROS 2",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["fvo_ros*"]),
    package_data={"fvo_ros": ["py.typed"], "fvo_ros.model": ["*.safetensors"], "fvo_ros.node": ["*.xml"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/fvo_ros"]),
        ("share/fvo_ros", ["package.xml"]),
        ("share/fvo_ros/launch", glob("launch/*.py")),
        ("share/fvo_ros/config", glob("config/*.*")),
        ("share/fvo_ros/config/train", glob("config/train/*.yaml")),
    ],
    install_requires=[
        "huggingface_hub",
        "matplotlib",
        "mcap",
        "numpy>=1.24",
        "onnx",
        "onnxruntime",
        "onnxscript",
        "opencv-python-headless",
        "pillow",
        "psutil",
        "pyyaml",
        "rosbags>=0.11",
        "safetensors",
        "scipy",
        "torch>=2.6",
        "tqdm",
        "zstandard",
    ],
    extras_require={
        "render": ["numba", "scikit-image"],
        "train": ["numba", "scikit-image", "tensorboard"],
        "test": ["colcon-common-extensions", "evo", "mypy", "pytest", "rosbags-image", "ruff", "types-PyYAML"],
    },
    entry_points={"console_scripts": ["fvo = fvo_ros.cli.main:main"]},
)
