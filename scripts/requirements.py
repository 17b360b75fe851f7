"""Prints what the installed fvo_ros needs with the extras given, as in "train,test", less what must be left alone."""

import re
import sys
from importlib.metadata import requires
from importlib.util import find_spec

# pip would replace a vendor's build of these, or shadow one that came from the system under another name.
KEPT = {
    "torch": "torch",
    "opencv-python-headless": "cv2",
    "onnxruntime": "onnxruntime",
    "torch-tensorrt": "torch_tensorrt",
}

for line in requires("fvo_ros") or ():
    module, extra = KEPT.get(re.split(r"[^\w-]", line)[0]), re.search(r"(;| and) extra == .(\w+).$", line)
    if not (module and find_spec(module)) and (not extra or extra[2] in sys.argv[1].split(",")):
        print(line.removesuffix(extra[0] if extra else ""))
