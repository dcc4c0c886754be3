//! The parameters of statements.
//!
//! Each names its own type, so that a statement can be sent in one message without being prepared.

use tokio_postgres::types::{ToSql, Type};

/// The values of a statement's parameters.
pub(super) type Params<'a> = &'a [&'a dyn Param];

/// A value of a statement's parameter.
pub(super) trait Param: Sync {
    fn with_type(&self) -> (&(dyn ToSql + Sync), Type);
}

impl<T: SqlType + ToSql + Sync> Param for T {
    fn with_type(&self) -> (&(dyn ToSql + Sync), Type) {
        (self, T::TYPE)
    }
}

/// A Rust type that is always sent as the same type of Postgres.
trait SqlType {
    const TYPE: Type;
}

impl SqlType for bool {
    const TYPE: Type = Type::BOOL;
}

impl SqlType for i64 {
    const TYPE: Type = Type::INT8;
}

impl SqlType for &str {
    const TYPE: Type = Type::TEXT;
}

impl SqlType for String {
    const TYPE: Type = Type::TEXT;
}

impl SqlType for Vec<&str> {
    const TYPE: Type = Type::TEXT_ARRAY;
}

impl SqlType for Vec<String> {
    const TYPE: Type = Type::TEXT_ARRAY;
}

impl SqlType for Vec<i64> {
    const TYPE: Type = Type::INT8_ARRAY;
}

impl SqlType for Vec<&[u8]> {
    const TYPE: Type = Type::BYTEA_ARRAY;
}

impl<T: SqlType> SqlType for Option<T> {
    const TYPE: Type = T::TYPE;
}
