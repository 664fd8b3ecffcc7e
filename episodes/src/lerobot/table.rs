//! Parquet files whose columns are scalars, lists of fixed length, or images.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FloatType, Int64Type};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::Type;

pub enum Values {
    Bool(Vec<bool>),
    Int(Vec<i64>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Text(Vec<ByteArray>),
    /// As Hugging Face stores an image: its bytes, and a path that is null.
    Jpeg(Vec<ByteArray>),
}

pub struct Column {
    pub name: String,
    /// The lengths of the nested lists in each row, outermost first.
    pub shape: Vec<usize>,
    /// Row after row.
    pub values: Values,
}

impl Column {
    pub fn new(name: impl Into<String>, shape: &[usize], values: Values) -> Self {
        Self { name: name.into(), shape: shape.into(), values }
    }

    fn field(&self, name: &str, depth: usize) -> Result<Arc<Type>> {
        let leaf = |name, physical, logical| {
            Type::primitive_type_builder(name, physical)
                .with_repetition(Repetition::OPTIONAL)
                .with_logical_type(logical)
                .build()
                .map(Arc::new)
        };
        let group = |name, repetition, logical, fields| {
            Type::group_type_builder(name)
                .with_repetition(repetition)
                .with_logical_type(logical)
                .with_fields(fields)
                .build()
                .map(Arc::new)
        };
        if depth < self.shape.len() {
            let items = group("list", Repetition::REPEATED, None, vec![self.field("element", depth + 1)?])?;
            return group(name, Repetition::OPTIONAL, Some(LogicalType::List), vec![items]);
        }
        match self.values {
            Values::Bool(_) => leaf(name, Physical::BOOLEAN, None),
            Values::Int(_) => leaf(name, Physical::INT64, None),
            Values::Float(_) => leaf(name, Physical::FLOAT, None),
            Values::Double(_) => leaf(name, Physical::DOUBLE, None),
            Values::Text(_) => leaf(name, Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Values::Jpeg(_) => {
                let parts = vec![
                    leaf("bytes", Physical::BYTE_ARRAY, None)?,
                    leaf("path", Physical::BYTE_ARRAY, Some(LogicalType::String))?,
                ];
                group(name, Repetition::OPTIONAL, None, parts)
            }
        }
    }

    fn write(&self, group: &mut SerializedRowGroupWriter<File>) -> Result<()> {
        let present = 2 * self.shape.len() as i16 + 1;
        match &self.values {
            Values::Bool(values) => self.write_leaf::<BoolType>(group, values, values.len(), present),
            Values::Int(values) => self.write_leaf::<Int64Type>(group, values, values.len(), present),
            Values::Float(values) => self.write_leaf::<FloatType>(group, values, values.len(), present),
            Values::Double(values) => self.write_leaf::<DoubleType>(group, values, values.len(), present),
            Values::Text(values) => self.write_leaf::<ByteArrayType>(group, values, values.len(), present),
            Values::Jpeg(values) => {
                self.write_leaf::<ByteArrayType>(group, values, values.len(), present + 1)?;
                self.write_leaf::<ByteArrayType>(group, &[], values.len(), present)
            }
        }
    }

    fn write_leaf<T: DataType>(
        &self,
        group: &mut SerializedRowGroupWriter<File>,
        values: &[T::T],
        count: usize,
        definition: i16,
    ) -> Result<()> {
        // A value's repetition level is the number of its lists that it does not begin.
        let spans: Vec<usize> = (0..self.shape.len()).map(|depth| self.shape[depth..].iter().product()).collect();
        let repetitions: Vec<_> =
            (0..count).map(|index| spans.iter().filter(|span| index % **span != 0).count() as i16).collect();
        let mut column = group.next_column()?.expect("the schema was made from these columns");
        column.typed::<T>().write_batch(values, Some(&vec![definition; count]), Some(&repetitions))?;
        column.close()
    }
}

pub struct Table(SerializedFileWriter<File>);

impl Table {
    /// The columns give only the schema.
    pub fn create(path: &Path, columns: &[Column], metadata: Option<(&str, &str)>) -> Result<Self> {
        let fields = columns.iter().map(|column| column.field(&column.name, 0)).collect::<Result<_>>()?;
        let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
        let properties = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_key_value_metadata(metadata.map(|(key, value)| vec![KeyValue::new(key.into(), value.to_owned())]));
        SerializedFileWriter::new(File::create_new(path)?, schema.into(), properties.build().into()).map(Self)
    }

    /// As one row group.
    pub fn append(&mut self, columns: &[Column]) -> Result<()> {
        let mut group = self.0.next_row_group()?;
        columns.iter().try_for_each(|column| column.write(&mut group))?;
        group.close().map(drop)
    }

    pub fn finish(self) -> Result<()> {
        self.0.close().map(drop)
    }

    pub fn write_whole(path: &Path, columns: &[Column], metadata: Option<(&str, &str)>) -> Result<()> {
        let mut table = Self::create(path, columns, metadata)?;
        table.append(columns).and_then(|()| table.finish())
    }
}
