//! Checks a request against GitHub's OpenAPI description, when `PACEGATE_TEST_DATA` has it.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::world::Request;

static DESCRIPTION: LazyLock<Option<Value>> = LazyLock::new(|| {
    let file = format!("{}/github/rest.openapi.json", std::env::var("PACEGATE_TEST_DATA").ok()?);
    Some(serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap())
});

pub(super) fn check(request: &Request, route: &str) -> Result<(), String> {
    let Some(description) = &*DESCRIPTION else { return Ok(()) };
    let fits = |template: &str| {
        let (parts, given): (Vec<_>, Vec<_>) = (template.split('/').collect(), route.split('/').collect());
        parts.len() == given.len()
            && parts.iter().zip(given).all(|(part, given)| part.starts_with('{') || *part == given)
    };
    let method = request.method.as_str().to_lowercase();
    let mut paths = description["paths"].as_object().unwrap().iter().filter(|(template, _)| fits(template));
    let operation =
        paths.find_map(|(_, methods)| methods.get(&method)).ok_or("GitHub has no such operation")?;

    let resolved = |value: &Value| match value["$ref"].as_str() {
        Some(reference) => description.pointer(&reference[1..]).unwrap().clone(),
        None => value.clone(),
    };
    let parameters: Vec<Value> =
        operation["parameters"].as_array().into_iter().flatten().map(resolved).collect();
    for (name, text) in &request.query {
        let parameter = parameters.iter().find(|known| known["name"] == *name && known["in"] == "query");
        let schema = &parameter.ok_or(format!("it has no parameter `{name}`"))?["schema"];
        validate(
            description,
            schema,
            &text
                .parse::<i64>()
                .ok()
                .filter(|_| schema["type"] == "integer")
                .map_or(json!(text), Value::from),
        )?;
    }
    match operation.pointer("/requestBody/content/application~1json/schema") {
        None if request.body.is_empty() => Ok(()),
        None => Err("it takes no body".to_owned()),
        Some(schema) => {
            let body = request.json();
            unknown_property(&resolved, schema, &body)
                .map_or(Ok(()), |name| Err(format!("it has no property `{name}`")))?;
            validate(description, schema, &body)
        }
    }
}

/// The schemas let any misspelt name through.
fn unknown_property(resolved: &impl Fn(&Value) -> Value, schema: &Value, value: &Value) -> Option<String> {
    let schema = resolved(schema);
    match value {
        Value::Array(items) => {
            items.iter().find_map(|item| unknown_property(resolved, &schema["items"], item))
        }
        Value::Object(members) => members.iter().find_map(|(name, member)| {
            schema["properties"]
                .get(name)
                .map_or(Some(name.clone()), |own| unknown_property(resolved, own, member))
        }),
        _ => None,
    }
}

fn validate(description: &Value, schema: &Value, value: &Value) -> Result<(), String> {
    let mut root = schema.clone();
    // The only component that a request's schema names, since copying all of them is slow.
    root["components"] =
        json!({ "schemas": { "app-permissions": description["components"]["schemas"]["app-permissions"] } });
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("urn:request", root).unwrap();
    let compiled = compiler.compile("urn:request", &mut schemas).unwrap();
    schemas.validate(value, compiled).map_err(|error| format!("{error:#}"))
}

#[test]
#[ignore = "needs PACEGATE_TEST_DATA"]
fn requests_that_github_does_not_describe_are_caught() {
    let passes = |method: &str, uri: &str, body: Value| {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let request =
            Request::new(method.parse().unwrap(), &uri.parse().unwrap(), Default::default(), body.into());
        check(&request, &request.path).is_ok()
    };
    let create = |more: &str, value: Value| {
        passes("POST", "/repos/a/b/check-runs", json!({ "name": "x", "head_sha": "y", more: value }))
    };
    assert!(
        create("status", json!("queued")) && passes("GET", "/app/installations?per_page=100", Value::Null)
    );
    assert!(
        !create("status", json!("done"))
            && !create("output", json!({ "title": "t", "summary": "s", "txet": "" }))
    );
    assert!(
        !passes("GET", "/app/installations?perpage=1", Value::Null) && !passes("PUT", "/app", Value::Null)
    );
}
