//! Keyword arguments, read into the library's types through serde.
//!
//! So an option that the library declares is a keyword without a line here.

use std::{
    fmt::{self, Display},
    path::PathBuf,
};

use pyo3::{
    exceptions::{PyTypeError, PyValueError},
    prelude::*,
    types::{PyDict, PyString},
};
use serde::de::{
    self, DeserializeOwned, Deserializer, Expected, IntoDeserializer, Unexpected, Visitor,
    value::MapDeserializer,
};

/// Reads a dict into a struct. Keywords that are `None` are left out, so that they take their defaults.
pub fn read_struct<T: DeserializeOwned>(keywords: &Bound<'_, PyDict>) -> PyResult<T> {
    let mut given = Vec::new();
    for (name, value) in keywords {
        if !value.is_none() {
            given.push((name.extract::<String>()?, Argument(value)));
        }
    }
    serde_path_to_error::deserialize(MapDeserializer::new(given.into_iter()))
        .map_err(|error| error.inner().exception(error.path()))
}

/// Reads the value of the keyword `name`, such as a string for an enum.
pub fn read<T: DeserializeOwned>(name: &str, value: Bound<'_, PyAny>) -> PyResult<T> {
    T::deserialize(Argument(value)).map_err(|refusal| refusal.exception(name))
}

/// Why an argument was refused, which decides the exception.
#[derive(Debug)]
enum Refusal {
    Type(String),
    Value(String),
}

impl Refusal {
    fn exception(&self, keyword: impl Display) -> PyErr {
        let message = format!("{keyword}: {self}");
        match self {
            Self::Type(_) => PyTypeError::new_err(message),
            Self::Value(_) => PyValueError::new_err(message),
        }
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Type(cause) | Self::Value(cause)) = self;
        f.write_str(cause)
    }
}

impl std::error::Error for Refusal {}

impl de::Error for Refusal {
    fn custom<T: Display>(cause: T) -> Self {
        Self::Value(cause.to_string())
    }

    fn invalid_type(found: Unexpected<'_>, wanted: &dyn Expected) -> Self {
        Self::Type(format!("expected {wanted}, but found {found}"))
    }

    fn unknown_field(_: &str, known: &'static [&'static str]) -> Self {
        Self::Type(format!("there is no such keyword; the options are {}", known.join(", ")))
    }

    fn unknown_variant(found: &str, known: &'static [&'static str]) -> Self {
        Self::Value(format!("expected one of {known:?}, but found {found:?}"))
    }
}

/// One Python value. NumPy's scalars pass for Python's, and a path for a string.
struct Argument<'py>(Bound<'py, PyAny>);

impl<'de> Deserializer<'de> for Argument<'_> {
    type Error = Refusal;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        let Self(value) = self;
        let not_unicode = || Refusal::Value("is not valid Unicode".into());
        // Narrowest first, since a bool is also an int, and an int also converts to a float.
        if let Ok(text) = value.cast::<PyString>() {
            visitor.visit_str(text.to_str().map_err(|_| not_unicode())?)
        } else if let Ok(path) = value.extract::<PathBuf>() {
            visitor.visit_str(path.to_str().ok_or_else(not_unicode)?)
        } else if let Ok(switch) = value.extract() {
            visitor.visit_bool(switch)
        } else if let Ok(count) = value.extract() {
            visitor.visit_u64(count)
        } else if let Ok(negative) = value.extract() {
            visitor.visit_i64(negative)
        } else if let Ok(number) = value.extract() {
            visitor.visit_f64(number)
        } else {
            Err(de::Error::invalid_type(Unexpected::Other(&value.get_type().to_string()), &visitor))
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        if self.0.is_none() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Refusal> {
        match self.0.cast::<PyString>() {
            Ok(name) => visitor.visit_enum(name.to_string().into_deserializer()),
            Err(_) => Err(Refusal::Type(format!("expected one of {variants:?}, but found {:?}", self.0))),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl IntoDeserializer<'_, Refusal> for Argument<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
