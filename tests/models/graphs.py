import numpy as np
import onnx
from onnx import helper, numpy_helper


def write_graph(folder, n_inputs, constants, *steps):
    """A float64 ONNX file from "x" to "y". A step is (operator, inputs, output[, attributes])."""
    nodes = [
        helper.make_node(operator, inputs, [output], **dict(*attributes))
        for operator, inputs, output, *attributes in steps
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.DOUBLE, [None, n_inputs])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.DOUBLE, None)
    tensors = [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "graph", [x], [y], tensors)
    path = folder / "graph.onnx"
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path
