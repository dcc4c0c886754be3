//! The kinds of value that only tests have.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Number, Value};

/// Any TOML value, as JSON. A date or a time becomes its text.
pub(super) struct Data(pub Value);

/// A TOML table, as a JSON object.
pub(super) struct Table(pub Map<String, Value>);

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        to_json(toml::Value::deserialize(deserializer)?).map(Self)
    }
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Data::deserialize(deserializer)? {
            Data(Value::Object(fields)) => Ok(Self(fields)),
            _ => Err(de::Error::custom(
                r#"expected a table, such as { plan = "pro" }"#,
            )),
        }
    }
}

fn to_json<E: de::Error>(value: toml::Value) -> Result<Value, E> {
    let json = match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Float(number) => match Number::from_f64(number) {
            Some(number) => number.into(),
            None => return Err(E::custom(format!("JSON has no number `{number}`"))),
        },
        toml::Value::Array(items) => items.into_iter().map(to_json).collect::<Result<_, E>>()?,
        toml::Value::Table(table) => {
            let mut fields = Map::new();
            for (key, value) in table {
                fields.insert(key, to_json(value)?);
            }
            fields.into()
        }
    };
    Ok(json)
}

/// A list, whose brackets may be left out if it has one item.
///
/// `Deserialize` is written by hand, because an untagged enum would hide an item's own errors.
pub(super) struct OneOrMany<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = deserializer.deserialize_any(OneOrManyVisitor(PhantomData))?;
        Ok(Self(items))
    }
}

struct OneOrManyVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for OneOrManyVisitor<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, a table, or a list of them")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(vec![T::deserialize(StrDeserializer::new(text))?])
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        Ok(vec![T::deserialize(MapAccessDeserializer::new(map))?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items))
    }
}
