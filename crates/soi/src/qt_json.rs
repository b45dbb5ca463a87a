//! JSON laid out as Qt writes it, so that our output and the game's compare with `diff`.

use serde_json::Value;

/// Sorted keys, four spaces, whole numbers without a decimal point, and a final line end.
pub fn to_qt_json(value: &Value) -> String {
    layout(value, 0) + "\n"
}

fn layout(value: &Value, depth: usize) -> String {
    match value {
        Value::Array(items) => block(['[', ']'], items.iter().map(|item| layout(item, depth + 1)), depth),
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|&(key, _)| key);
            let member = |(key, item): (&String, _)| {
                format!("{}: {}", Value::from(key.as_str()), layout(item, depth + 1))
            };
            block(['{', '}'], members.into_iter().map(member), depth)
        }
        _ => value.as_f64().map_or_else(|| value.to_string(), |number| number.to_string()),
    }
}

fn block([open, close]: [char; 2], lines: impl Iterator<Item = String>, depth: usize) -> String {
    let indent = "    ".repeat(depth);
    let lines: Vec<String> = lines.map(|line| format!("\n{indent}    {line}")).collect();
    format!("{open}{}\n{indent}{close}", lines.join(","))
}
