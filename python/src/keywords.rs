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
    types::{PyBool, PyDict, PyString},
};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor, value::MapDeserializer};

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

    fn unknown_field(_: &str, known: &'static [&'static str]) -> Self {
        Self::Type(format!("there is no such keyword; the options are {}", known.join(", ")))
    }

    fn unknown_variant(found: &str, known: &'static [&'static str]) -> Self {
        Self::Value(format!("expected one of {known:?}, but found {found:?}"))
    }
}

/// One Python value. NumPy's scalars pass for Python's, and a path for a string.
struct Argument<'py>(Bound<'py, PyAny>);

impl<'py> Argument<'py> {
    /// Python counts a bool as a number, but one that is given for a size is a mistake.
    fn number<T: FromPyObjectOwned<'py>>(&self, wanted: &str) -> Result<T, Refusal> {
        match self.0.extract() {
            Ok(number) if !self.0.is_instance_of::<PyBool>() => Ok(number),
            _ => Err(self.wrong_type(wanted)),
        }
    }

    /// `wanted` is in Python's words, where serde would name a Rust type.
    fn wrong_type(&self, wanted: impl Display) -> Refusal {
        Refusal::Type(format!("expected {wanted}, but found {:?}", self.0))
    }
}

impl<'de> Deserializer<'de> for Argument<'_> {
    type Error = Refusal;

    /// Every option that is no switch, number or choice is a string or a path.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        let not_unicode = || Refusal::Value("is not valid Unicode".into());
        if let Ok(text) = self.0.cast::<PyString>() {
            return visitor.visit_str(text.to_str().map_err(|_| not_unicode())?);
        }
        let path: PathBuf = self.0.extract().map_err(|_| self.wrong_type("a string or a path"))?;
        visitor.visit_str(path.to_str().ok_or_else(not_unicode)?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_bool(self.0.extract().map_err(|_| self.wrong_type("True or False"))?)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        self.deserialize_u64(visitor)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        let number: i128 = self.number("a whole number")?;
        let out_of_range = |_| Refusal::Value(format!("must not be negative or huge, and is {number}"));
        visitor.visit_u64(number.try_into().map_err(out_of_range)?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_f64(self.number("a number")?)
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
            Err(_) => Err(self.wrong_type(format_args!("one of {variants:?}"))),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 f32 char str string bytes byte_buf unit unit_struct newtype_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}

impl IntoDeserializer<'_, Refusal> for Argument<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
