"""Writes, converts and runs TFLite models for the tests, in TensorFlow's own environment.

Each pickled request on standard input names a function here, and gets a pickled reply.
"""

import os
import pickle
import sys
import traceback

import flatbuffers
import numpy as np
import tensorflow as tf
from flatbuffers import flexbuffers
from tensorflow.lite.python import schema_py_generated as schema

import tflite_programs

RESOLVERS = tf.lite.experimental.OpResolverType


def filled(kind, **fields):
    table = getattr(schema, kind + "T")()
    for name, value in fields.items():
        first, *rest = name.split("_")
        name = first + "".join(word.title() for word in rest)
        assert hasattr(table, name), f"{kind} has no {name}"
        setattr(table, name, value)
    return table


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def sparse_level(size, starts=None, positions=None):
    if starts is None:
        return filled("DimensionMetadata", dense_size=size)
    return filled(
        "DimensionMetadata",
        format=schema.DimensionType.SPARSE_CSR,
        array_segments_type=schema.SparseIndexVector.Int32Vector,
        array_segments=filled("Int32Vector", values=starts),
        array_indices_type=schema.SparseIndexVector.Uint8Vector,
        array_indices=filled("Uint8Vector", values=positions),
    )


def tensor_table(model, *, type, data, quantization, sparsity, **fields):
    table = filled("Tensor", type=getattr(schema.TensorType, type.upper()), **fields)
    if data is not None:
        table.buffer = len(model.buffers)
        model.buffers.append(filled("Buffer", data=np.frombuffer(data, np.uint8)))
    if quantization:
        table.quantization = filled("QuantizationParameters", **quantization)
    if sparsity:
        levels = [sparse_level(*level) for level in sparsity["dim_metadata"]]
        table.sparsity = filled("SparsityParameters", **sparsity | {"dim_metadata": levels})
    return table


def operator_table(model, *, name, options, custom, **fields):
    number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
    table = filled("Operator", opcode_index=len(model.operatorCodes), **fields)
    code = filled("OperatorCode", builtin_code=number, deprecated_builtin_code=min(number, 127))
    code.version = 2 if name == "BROADCAST_TO" else 1
    model.operatorCodes.append(code)
    if number == schema.BuiltinOperator.CUSTOM:
        code.customCode = name
        data = flexbuffers.Dumps(custom) if isinstance(custom, dict) else custom
        table.customOptions = list(data or b"")
    if options:
        kind, values = options[0] + "Options", options[1]
        suffix = "" if hasattr(schema.BuiltinOptions, kind) else "2"
        union = getattr(schema, "BuiltinOptions" + suffix)
        setattr(table, f"builtinOptions{suffix}Type", getattr(union, kind))
        setattr(table, f"builtinOptions{suffix}", filled(kind, **values))
    return table


def signature_table(key, subgraph, inputs, outputs):
    def ports(names):
        return [filled("TensorMap", name=name, tensor_index=at) for name, at in names.items()]

    fields = {"inputs": ports(inputs), "outputs": ports(outputs)}
    return filled("SignatureDef", signature_key=key, subgraph_index=subgraph, **fields)


def write(subgraphs, signatures):
    model = filled("Model", version=3, operator_codes=[], buffers=[filled("Buffer")])
    model.subgraphs = [
        filled(
            "SubGraph",
            tensors=[tensor_table(model, **tensor) for tensor in tensors],
            operators=[operator_table(model, **operator) for operator in operators],
            inputs=inputs,
            outputs=outputs,
        )
        for tensors, operators, inputs, outputs in subgraphs
    ]
    model.signatureDefs = [signature_table(*signature) for signature in signatures]
    return packed(model)


def with_data_appended(data):
    """Moves every buffer past the end of the FlatBuffers part, at odd offsets."""
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    moved = [(buffer, bytes(buffer.data)) for buffer in model.buffers if buffer.data is not None]
    for buffer, content in moved:
        buffer.data, buffer.offset, buffer.size = None, 2, len(content)
    end = len(packed(model))
    for buffer, content in moved:
        buffer.offset, end = end + 1, end + 1 + len(content)
    return packed(model) + b"".join(b"\0" + content for _, content in moved)


def repaired(data):
    """Changes what the reference kernels refuse in published models, but not what they compute."""
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    graph = model.subgraphs[0]
    for tensor in graph.tensors:
        if tensor.quantization and tensor.shape is not None and len(tensor.shape) == 1:
            tensor.quantization.quantizedDimension = 0
    for node in graph.operators:
        if model.operatorCodes[node.opcodeIndex].customCode == b"Convolution2DTransposeBias":
            as_builtin_transpose(model, graph, node)
    for code in model.operatorCodes:
        if code.customCode == b"Convolution2DTransposeBias":
            code.customCode = None
            code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.TRANSPOSE_CONV
    return packed(model)


def as_builtin_transpose(model, graph, node):
    padding, across, down = np.frombuffer(bytes(node.customOptions), np.int32, 3).tolist()
    shape = np.int32(graph.tensors[node.outputs[0]].shape).tobytes()
    graph.tensors.append(
        tensor_table(model, type="int32", data=shape, shape=[4], quantization=None, sparsity=None)
    )
    x, weights, bias = node.inputs
    node.inputs, node.customOptions = [len(graph.tensors) - 1, weights, x, bias], None
    node.builtinOptionsType = schema.BuiltinOptions.TransposeConvOptions
    options = {"padding": padding - 1, "stride_w": across, "stride_h": down}
    node.builtinOptions = filled("TransposeConvOptions", **options)


def with_every_output(data):
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    graph, model.signatureDefs = model.subgraphs[0], None
    made = [index for node in graph.operators for index in node.outputs]
    graph.outputs = [i for i in made if graph.tensors[i].type != schema.TensorType.RESOURCE]
    return packed(model)


def run(data, feeds, *, reference=True):
    """Runs one interpreter on each list of inputs in turn, so that its state carries over."""
    kind = RESOLVERS.BUILTIN_REF if reference else RESOLVERS.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = tf.lite.Interpreter(model_content=data, experimental_op_resolver_type=kind)
    interpreter.allocate_tensors()
    results = []
    for feed in feeds:
        ports = list(zip(interpreter.get_input_details(), feed, strict=True))
        if any(tuple(port["shape"]) != value.shape for port, value in ports):
            for port, value in ports:
                interpreter.resize_tensor_input(port["index"], value.shape)
            interpreter.allocate_tensors()
        for port, value in ports:
            interpreter.set_tensor(port["index"], value)
        interpreter.invoke()
        outputs = interpreter.get_output_details()
        results.append([np.array(interpreter.get_tensor(port["index"])) for port in outputs])
    return results


def convert(name, scheme):
    """Converts one of tflite_programs. A scheme is float, float16, dynamic, int8 or 16x8."""
    module = getattr(tflite_programs, name)()
    function = module.run.get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], module)
    if scheme != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if scheme == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if scheme in ("int8", "16x8"):
        random = np.random.default_rng(0)
        shapes = [[size or 8 for size in spec.shape] for spec in module.run.input_signature]
        samples = [[np.float32(random.normal(size=shape)) for shape in shapes] for _ in range(8)]
        converter.representative_dataset = lambda: iter(samples)
        converter.inference_input_type = tf.int8 if scheme == "int8" else tf.int16
        converter.inference_output_type = converter.inference_input_type
    if scheme == "16x8":
        wide = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [wide]
    return converter.convert()


def main():
    # TensorFlow prints, so the replies get the pipe to themselves.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek(1):
        name, arguments, options = pickle.load(sys.stdin.buffer)
        try:
            reply = globals()[name](*arguments, **options), None
        except Exception:
            reply = None, traceback.format_exc()
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()
