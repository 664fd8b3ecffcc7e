"""The nodes of a bundle's graphs once ONNX Runtime has optimised them. It needs `pip install onnxruntime`.

On a GPU each is about one launch. Reshapes are left out, since they move nothing.
"""

import os
import sys
import tempfile
from pathlib import Path

import onnx

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

if __name__ == "__main__":
    for graph in sorted(Path(sys.argv[1]).glob("*.onnx")):
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            options = onnxruntime.SessionOptions()
            # The level above only changes the layout of convolutions, for the CPU.
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
            options.optimized_model_filepath = file.name
            onnxruntime.InferenceSession(graph, options)
            kinds = [node.op_type for node in onnx.load(file.name).graph.node]
        print(f"{graph.stem}: {sum(kind not in ('Reshape', 'Squeeze', 'Unsqueeze') for kind in kinds)}")
