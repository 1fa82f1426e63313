//! ONNX's rules on storage, initializers and functions, and what is refused. The rules on single
//! operators are cases in `tests/operators`.

use oneplan::graph::{Extent, Graph};
use oneplan::read::read_file;
use oneplan::reference::Interpreter;
use oneplan_layers::tensor::{Dtype, Tensor};
use onnx_protobuf::tensor_proto::DataType;
use onnx_protobuf::{NodeProto, SparseTensorProto, TensorProto};
use protobuf::Message;

use crate::answers::{cases, inputs};
use crate::build::*;
use crate::common::{self, assert_close};

const UINT4: i32 = 21;
const INT4: i32 = 22;

fn numbers(tensor: TensorProto) -> Vec<f32> {
    answer(&read(&holding(tensor)).unwrap(), [0.0; 2])
}

#[test]
fn int32_data_carries_narrow_types() {
    let typed = |kind, values: &[i32]| {
        numbers(TensorProto { int32_data: values.to_vec(), ..tensor("w", kind, &[2]) })
    };
    assert_eq!(typed(DataType::INT8, &[-128, 127]), [-128.0, 127.0]);
    assert_eq!(typed(DataType::UINT8, &[0, 255]), [0.0, 255.0]);
    assert_eq!(typed(DataType::INT16, &[-300, 300]), [-300.0, 300.0]);
    assert_eq!(typed(DataType::BOOL, &[0, 1]), [0.0, 1.0]);
    assert_eq!(typed(DataType::FLOAT16, &[0x3c00, 0xc100]), [1.0, -2.5]);
    assert_eq!(typed(DataType::BFLOAT16, &[0x3f80, 0xc020]), [1.0, -2.5]);
    assert_eq!(
        numbers(TensorProto { double_data: vec![0.5], ..tensor("w", DataType::DOUBLE, &[]) }),
        [0.5]
    );
    assert_eq!(
        numbers(TensorProto { uint64_data: vec![7], ..tensor("w", DataType::UINT32, &[]) }),
        [7.0]
    );
}

#[test]
fn nibbles_fill_from_the_low_end_and_raw_bools_are_bytes() {
    let three = |data_type| TensorProto { data_type, ..tensor("w", DataType::UNDEFINED, &[3]) };
    assert_eq!(
        numbers(TensorProto { raw_data: vec![0xf1, 0x08], ..three(UINT4) }),
        [1.0, 15.0, 8.0]
    );
    assert_eq!(
        numbers(TensorProto { int32_data: vec![0xf1, 0x08], ..three(INT4) }),
        [1.0, -1.0, -8.0]
    );
    let bools = TensorProto { raw_data: vec![1, 0, 1], ..three(DataType::BOOL as i32) };
    assert_eq!(numbers(bools), [1.0, 0.0, 1.0]);
}

#[test]
fn a_place_is_given_exactly_when_the_file_holds_the_bytes() {
    let placed = |graph: &Graph| {
        let stored = graph.constants().next().unwrap();
        let in_file = |offset| graph.files[0].bytes[offset..].starts_with(&stored.bytes);
        stored.place.inspect(|place| assert!(in_file(place.offset))).is_some()
    };
    let floats_at_large = tensor("w", DataType::FLOAT, &[2]);
    assert!(placed(&read(&holding(floats("w", &[2], &[1.5, 2.5]))).unwrap()));
    assert!(!placed(&read(&holding(ints("w", &[1, 2]))).unwrap()));

    // Protobuf lets a writer pack `float_data`, or give each float a key of its own.
    let mut packed = floats_at_large.clone();
    packed.mut_unknown_fields().add_length_delimited(4, floats("", &[], &[1.5, 2.5]).raw_data);
    let mut keyed = floats_at_large;
    [1.5_f32, 2.5].iter().for_each(|x| keyed.mut_unknown_fields().add_fixed32(4, x.to_bits()));
    for (tensor, has_place) in [(packed, true), (keyed, false)] {
        let graph = read(&holding(tensor)).unwrap();
        assert_eq!((placed(&graph), answer(&graph, [0.0; 2])), (has_place, vec![1.5, 2.5]));
    }
}

#[test]
fn an_input_with_an_initializer_is_not_demanded() {
    let mut model = model(vec![plain("Add", "x w", "y")], vec![floats("w", &[2], &[1.0, 2.0])]);
    let graph = model.graph.as_mut().unwrap();
    graph.input.extend([declared("w", &[2]), declared("s", &[2])]);
    let values = Some(floats("s", &[1], &[1.0])).into();
    graph.sparse_initializer.push(SparseTensorProto { values, ..Default::default() });
    assert_eq!(answer(&read(&model).unwrap(), [10.0, 20.0]), [11.0, 22.0]);

    model.graph.as_mut().unwrap().node[0].input[1] = "s".to_owned();
    assert_refused(read(&model), "the initializer \"s\" is sparse");
}

#[test]
fn an_axis_without_a_name_gets_one() {
    let mut model = model(vec![plain("Neg", "x", "y")], vec![]);
    model.graph.as_mut().unwrap().input[0] = declared("x", &[3, -1]);
    assert_eq!(
        read(&model).unwrap().inputs[0].shape,
        [Extent::Fixed(3), Extent::Named("x.1".into())]
    );
}

#[test]
fn functions_nest_with_their_own_names_and_attributes() {
    let scale = node("Constant", "", "k", vec![reference("value_float", "factor")]);
    let mut times = function("Times", vec![scale, plain("Mul", "a k", "b")]);
    times.attribute_proto.push(float("factor", 10.0));
    let passing_on = node("local.Times", "a", "k", vec![reference("factor", "first")]);
    let twice = function("Twice", vec![passing_on, plain("local.Times", "k", "b")]);
    let calls = vec![
        node("local.Twice", "x", "k", vec![float("first", 3.0)]),
        plain("local.Twice", "k", "y"),
    ];
    let mut model = model(calls, vec![]);
    model.functions = vec![twice, times];
    let graph = read(&model).unwrap();
    assert_eq!(answer(&graph, [1.0, 2.0]), [3000.0, 6000.0]);
    assert_eq!(graph.nodes.iter().map(|node| node.origin.index).collect::<Vec<_>>(), [0, 0, 1, 1]);
}

#[test]
fn a_function_is_chosen_by_overload_and_has_its_own_opset() {
    let mut old = function("F", vec![node("Softmax", "a", "b", vec![int("axis", 0)])]);
    old.opset_import[0].version = 11;
    old.mut_unknown_fields().add_length_delimited(13, b"old".to_vec());
    let mut model = model(vec![plain("local.F", "x", "y")], vec![]);
    model.functions = vec![function("F", old.node.clone()), old];
    assert_eq!(answer(&read(&model).unwrap(), [3.0, 3.0]), [1.0, 1.0]);

    let call = &mut model.graph.as_mut().unwrap().node[0];
    call.mut_unknown_fields().add_length_delimited(8, b"old".to_vec());
    assert_eq!(answer(&read(&model).unwrap(), [3.0, 3.0]), [0.5, 0.5]);
}

#[test]
fn dead_nodes_and_the_order_of_nodes_do_not_matter() {
    let nodes =
        vec![plain("local.F", "a dead", "y"), plain("Conv", "x s", "dead"), plain("Abs", "x", "a")];
    let mut model = model(nodes, vec![tensor("s", DataType::STRING, &[1])]);
    model.functions = vec![function("F", vec![plain("Neg", "a", "b")])];
    model.functions[0].input.push("unused".to_owned());
    let graph = read(&model).unwrap();
    assert_eq!((answer(&graph, [1.0, -2.0]), graph.nodes.len()), (vec![-1.0, -2.0], 2));
}

#[test]
fn pieces_of_a_split_sequence_are_slices() {
    let scalar = |name, value| TensorProto { dims: vec![], ..ints(name, &[value]) };
    let piece = |inputs, keep_axis, position| {
        let attributes = vec![int("axis", -1), int("keepdims", keep_axis)];
        let nodes =
            vec![node("SplitToSequence", inputs, "s", attributes), plain("SequenceAt", "s i", "y")];
        let whole = floats("w", &[1, 5], &[0.0, 1.0, 2.0, 3.0, 4.0]);
        let constants =
            vec![whole, scalar("two", 2), ints("sizes", &[1, 3, 1]), scalar("i", position)];
        read(&model(nodes, constants)).map(|graph| answer(&graph, [0.0; 2]))
    };
    assert_eq!(piece("w two", 1, 1).unwrap(), [2.0, 3.0]);
    assert_eq!(piece("w two", 0, 2).unwrap(), [4.0]);
    assert_eq!(piece("w sizes", 1, -2).unwrap(), [1.0, 2.0, 3.0]);
    assert_eq!(piece("w", 1, 3).unwrap(), [3.0]);
    assert_eq!(piece("w", 0, -1).unwrap(), [4.0]);
    assert_refused(piece("w two", 1, -1), "a sequence is supported only");
    assert_refused(piece("w x", 1, 0), "a sequence is supported only");
}

#[test]
fn a_foreign_model_gets_one_summary() {
    let ops = ["Relu", "MaxPool", "Conv", "Conv", "Conv", "acme.Blur"];
    let step = |(i, op): (usize, &&str)| plain(op, &format!("v{i}"), &format!("v{}", i + 1));
    let ends = [node("Neg", "x", "v0", vec![int("odd", 1)]), plain("Neg", "v6", "y")];
    let nodes = ops.iter().enumerate().map(step).chain(ends).collect();
    insta::assert_snapshot!(read(&model(nodes, vec![])).unwrap_err());
}

#[test]
fn nothing_live_is_ignored() {
    let check = |node: NodeProto, words| assert_refused(read(&model(vec![node], vec![])), words);
    check(node("Relu", "x", "y", vec![float("alpha", 0.1)]), "attribute \"alpha\" of Relu");
    check(node("Softmax", "x", "y", vec![float("axis", 0.0)]), "attribute \"axis\"");
    check(node("Softmax", "x", "y", vec![int("axis", 0), int("axis", 1)]), "attribute \"axis\"");
    check(node("Gemm", "x x", "y", vec![int("transB", 2)]), "transB = 2");
    check(plain("Relu", "x x", "y"), "input 1 of Relu");
    check(plain("ReduceMean", "x x", "y"), "input 1 of ReduceMean (opset 17)");
    check(plain("Add", "x _", "y"), "Add lacks its input 1");
    check(plain("LayerNormalization", "x x", "z y"), "only its first output");
    check(plain("com.microsoft.MatMulNBits", "x x x _ x", "y"), "g_idx");
    let prepacked = vec![int("weight_prepacked", 1)];
    check(node("com.microsoft.MatMulNBits", "x x x", "y", prepacked), "weight_prepacked = 1");
    let summed = node("ReduceSum", "x", "n", vec![int("keepdims", 0)]);
    let by_length = node("com.microsoft.Attention", "x x x n", "y", vec![int("num_heads", 1)]);
    assert_refused(read(&model(vec![summed, by_length], vec![])), "--use_raw_attention_mask");

    for version in [6, 30] {
        let mut model = model(vec![plain("Relu", "x", "y")], vec![]);
        model.opset_import[0].version = version;
        assert_refused(read(&model), &format!("it has opset {version}"));
    }
}

#[test]
fn half_precision_computes_as_f32_and_says_so() {
    let half = node("Cast", "x", "h", vec![int("to", DataType::FLOAT16 as i64)]);
    let graph = read(&model(vec![half, plain("Mul", "h h", "y")], vec![])).unwrap();
    assert_eq!(answer(&graph, [800.0, 2.0]), [640_000.0, 4.0]);
    assert!(graph.notes[0].contains("computes in f32"));

    let weight = TensorProto { int32_data: vec![0x3c00], ..tensor("w", DataType::FLOAT16, &[]) };
    let widened = vec![node("Cast", "w", "f", vec![int("to", 1)]), plain("Mul", "x f", "y")];
    assert!(read(&model(widened, vec![weight])).unwrap().notes.is_empty());
}

/// A dynamically quantized product `p` and its scale `s`, followed by these nodes.
fn quantized(ending: Vec<NodeProto>) -> oneplan::Result<Graph> {
    let bytes =
        |name, dims, raw_data| TensorProto { raw_data, ..tensor(name, DataType::UINT8, dims) };
    let start = vec![
        plain("DynamicQuantizeLinear", "x", "q s z"),
        plain("MatMulInteger", "q w z wz", "i"),
        node("Cast", "i", "p", vec![int("to", 1)]),
    ];
    let weights =
        vec![bytes("w", &[2, 1], vec![3, 6]), bytes("wz", &[], vec![2]), floats("ws", &[], &[0.5])];
    read(&model([start, ending].concat(), weights))
}

#[test]
fn dynamic_quantization_is_read_weight_only() {
    let endings = [
        vec![plain("Mul", "s ws", "t"), plain("Mul", "p t", "y")],
        vec![plain("Mul", "ws p", "t"), plain("Mul", "s t", "y")],
        vec![plain("com.microsoft.MatMulIntegerToFloat", "q w s ws z wz", "y")],
    ];
    for ending in endings {
        let graph = quantized(ending).unwrap();
        // Rounded to 8 bits beside 100, the first activation would be 0.
        assert_eq!(answer(&graph, [0.125, 100.0]), [200.0625]);
        assert!(graph.notes[0].contains("does not round activations"));
    }
}

#[test]
fn any_other_use_of_quantized_activations_is_refused() {
    let other = || vec![plain("Neg", "x", "n"), plain("DynamicQuantizeLinear", "n", "q2 s2 z2")];
    let endings = [
        vec![plain("Mul", "p ws", "y")],
        vec![plain("Mul", "p s", "t"), plain("Mul", "t s", "y")],
        vec![plain("Mul", "s s", "t"), plain("Mul", "p t", "y")],
        vec![plain("Add", "p ws", "t"), plain("Mul", "t s", "y")],
        vec![plain("Add", "x s", "y")],
        vec![plain("DequantizeLinear", "q s z", "y")],
        vec![plain("com.microsoft.MatMulIntegerToFloat", "q w s ws _ wz", "y")],
        vec![plain("com.microsoft.MatMulIntegerToFloat", "q q s s z z", "y")],
        [other(), vec![plain("Mul", "p s2", "y")]].concat(),
        [other(), vec![plain("com.microsoft.MatMulIntegerToFloat", "q w s ws z2 wz", "y")]]
            .concat(),
    ];
    for ending in endings {
        assert_refused(quantized(ending), "quantized activations are supported only");
    }
}

#[test]
fn packed_weights_keep_their_place() {
    let graph = read_file(&common::model("matmul-nbits")).unwrap();
    let packed: Vec<_> = graph
        .constants()
        .filter(|stored| stored.dtype == Dtype::U4 && !stored.shape.is_empty())
        .collect();
    assert!(!packed.is_empty() && packed.iter().all(|stored| stored.place.is_some()));
}

#[test]
fn the_interpreter_checks_its_inputs_and_keeps_no_state() {
    let model = common::model("base");
    let graph = read_file(&model).unwrap();
    let (interpreter, good) =
        (Interpreter::new(&graph).unwrap(), inputs(&graph, &cases(&model)[0]).unwrap());
    let logits = || match interpreter.run(&good).unwrap().remove(0) {
        Tensor::Float(logits) => logits.iter().copied().collect::<Vec<_>>(),
        Tensor::Int(..) => panic!("logits are floats"),
    };
    let before = logits();
    let with_ids = |shape: &[usize], id| {
        let ids = Tensor::ints(shape, vec![id; shape.iter().product()], Dtype::I64);
        interpreter.run(&[&[ids], &good[1..]].concat())
    };
    assert_unreadable(interpreter.run(&good[1..]), "but 2 were given");
    assert_unreadable(with_ids(&[1, 1], 1), "has shape [1, 1]");
    assert_unreadable(with_ids(good[0].shape(), 1 << 40), "not of its type");
    assert_refused(with_ids(good[0].shape(), 9999), "index 9999 is outside an axis");
    assert_close(&logits(), &before);
}
