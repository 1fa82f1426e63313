//! Reads a `tokenizer.json` of GPT-2's kind: byte-level BPE, and nothing around it.

use std::collections::HashMap;

use oneplan_css::Vocabulary;
use serde_json::{Value, json};

use crate::error::{Code, Quoted};
use crate::{Error, Result};

/// The vocabulary of a model that has `count` tokens.
pub fn read(json: &str, count: usize) -> Result<Vocabulary> {
    let file: Value = serde_json::from_str(json).map_err(|error| damaged(&error.to_string()))?;
    if let Some(setting) = foreign_setting(&file) {
        return Err(Error::refused(
            Code::UnsupportedTarget,
            format!(
                "a font can only tokenize as GPT-2 does, and this tokenizer's {setting} differs"
            ),
            "compile it for WebGPU, which is the default target",
        ));
    }
    let id = |id: &Value| id.as_u64().map(|id| id as usize).filter(|&id| id < count);
    let foreign = || damaged(&format!("it has a token that the model's {count} do not include"));
    let vocab = file["model"]["vocab"].as_object().ok_or_else(|| damaged("it has no vocab"))?;
    let (bytes, mut tokens) = (byte_letters(), vec!["\u{FFFD}".as_bytes().to_vec(); count]);
    for (spelling, token) in vocab {
        let spelled =
            spelling.chars().map(|letter| bytes.get(&letter).copied()).collect::<Option<_>>();
        tokens[id(token).ok_or_else(foreign)?] = spelled.unwrap_or_else(|| spelling.clone().into());
    }
    let mut reserved = Vec::new();
    for added in file["added_tokens"].as_array().into_iter().flatten() {
        let text =
            added["content"].as_str().ok_or_else(|| damaged("an added token has no text"))?;
        tokens[id(&added["id"]).ok_or_else(foreign)?] = text.into();
        reserved.push(text.to_owned());
    }
    let merge = |merge: &Value| {
        let pair = || merge[0].as_str().zip(merge[1].as_str());
        let (left, right) = merge.as_str().map_or_else(pair, |both| both.split_once(' '))?;
        let find = |spelling: &str| id(vocab.get(spelling)?);
        Some([find(left)?, find(right)?, find(&[left, right].concat())?])
    };
    let merges =
        file["model"]["merges"].as_array().and_then(|merges| merges.iter().map(merge).collect());
    let merges = merges.ok_or_else(|| damaged("its merges are not pairs of its tokens"))?;
    Ok(Vocabulary { tokens, merges, reserved })
}

fn damaged(why: &str) -> Error {
    Error::unreadable(
        format!("tokenizer.json cannot be used: {}", Quoted(why)),
        "use the model's own",
    )
}

/// The first setting that would make the ids differ from plain byte-level BPE.
fn foreign_setting(file: &Value) -> Option<&'static str> {
    let adds_nothing =
        file["post_processor"]["single"].as_array().is_some_and(|parts| parts.len() == 1);
    let post_processor = if adds_nothing { "TemplateProcessing" } else { "ByteLevel" };
    let allowed = [
        ("/normalizer", json!([null])),
        ("/pre_tokenizer/type", json!(["ByteLevel"])),
        ("/pre_tokenizer/add_prefix_space", json!([false])),
        ("/pre_tokenizer/use_regex", json!([null, true])),
        ("/post_processor/type", json!([null, post_processor])),
        ("/model/type", json!([null, "BPE"])),
        ("/model/dropout", json!([null])),
        ("/model/ignore_merges", json!([null, false])),
        ("/model/continuing_subword_prefix", json!([null, ""])),
        ("/model/end_of_word_suffix", json!([null, ""])),
    ];
    let differs = |(path, values): &(&str, Value)| {
        let found = file.pointer(path).unwrap_or(&Value::Null);
        values.as_array().is_some_and(|values| !values.contains(found))
    };
    allowed.into_iter().find(differs).map(|(path, _)| path)
}

/// The byte behind each letter of a spelling. Visible Latin-1 stands for itself, and the other
/// bytes take the letters from U+0100 on.
fn byte_letters() -> HashMap<char, u8> {
    let (visible, others): (Vec<u8>, Vec<u8>) =
        (0..=255).partition(|byte| matches!(byte, 0x21..=0x7E | 0xA1..=0xAC | 0xAE..=0xFF));
    let visible = visible.into_iter().map(|byte| (char::from(byte), byte));
    visible.chain(('\u{100}'..).zip(others)).collect()
}
