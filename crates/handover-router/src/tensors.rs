//! Reads matrices from a safetensors file straight into their place, since copying a model takes as long as reading it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use faer::MatRef;
use safetensors::Dtype;
use safetensors::tensor::Metadata;

use crate::Error;

const MAX_HEADER_BYTES: u64 = 16 << 20;

/// Vectors of one length, one after the other.
pub(crate) struct Columns {
    pub values: Vec<f32>,
    pub length: usize,
}

impl Columns {
    pub fn count(&self) -> usize {
        self.values.len() / self.length
    }

    pub fn get(&self, index: usize) -> &[f32] {
        &self.values[index * self.length..][..self.length]
    }

    pub fn matrix(&self) -> MatRef<'_, f32> {
        MatRef::from_column_major_slice(&self.values, self.length, self.count())
    }
}

pub(crate) struct Tensors {
    file: File,
    metadata: Metadata,
    /// Where the header ends.
    start: u64,
}

impl Tensors {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let (mut file, mut length, mut header) = (File::open(path)?, [0; 8], Vec::new());
        file.read_exact(&mut length)?;
        (&file)
            .take(u64::from_le_bytes(length).min(MAX_HEADER_BYTES))
            .read_to_end(&mut header)?;
        let (metadata, start): (Metadata, _) =
            (serde_json::from_slice(&header)?, file.stream_position()?);
        if file.metadata()?.len() - start != metadata.data_len() as u64 {
            return Err(format!("{} is not whole", path.display()).into());
        }
        Ok(Self {
            file,
            metadata,
            start,
        })
    }

    /// A tensor's rows, each of which must have this length.
    pub fn read(&self, name: &str, length: usize) -> Result<Columns, Error> {
        let info = self
            .metadata
            .info(name)
            .or_else(|| self.metadata.info(&format!("bert.{name}")));
        let info = info.filter(|it| {
            it.dtype == Dtype::F32 && it.shape.last() == Some(&length) && !it.shape.contains(&0)
        });
        let (from, to) = info
            .ok_or_else(|| {
                format!("it has no tensor `{name}` of 32-bit floats in rows of {length}")
            })?
            .data_offsets;
        let mut values = vec![0.0_f32; (to - from) / size_of::<f32>()];
        (&self.file).seek(SeekFrom::Start(self.start + from as u64))?;
        (&self.file).read_exact(bytemuck::cast_slice_mut(&mut values))?;
        Ok(Columns { values, length })
    }
}

/// Vectors of length 1 in 16 bits a number. Comparing with many takes as long as reading them from memory.
pub(crate) struct Coarse {
    values: Vec<i16>,
    length: usize,
}

impl Coarse {
    const SCALE: f32 = i16::MAX as f32;

    pub fn new(columns: &Columns) -> Self {
        Self {
            values: Self::round(&columns.values),
            length: columns.length,
        }
    }

    fn round(values: &[f32]) -> Vec<i16> {
        values
            .iter()
            .map(|x| (x * Self::SCALE + 0.5_f32.copysign(*x)) as i16)
            .collect()
    }

    pub fn to_columns(&self) -> Columns {
        Columns {
            values: self
                .values
                .iter()
                .map(|x| f32::from(*x) / Self::SCALE)
                .collect(),
            length: self.length,
        }
    }

    /// With another vector of length 1.
    pub fn cosines(&self, vector: &[f32]) -> Vec<f32> {
        let vector = Self::round(vector);
        let dot = |column: &[i16]| {
            column.iter().zip(&vector).fold(0_i32, |sum, (a, b)| {
                sum.wrapping_add(i32::from(*a) * i32::from(*b))
            })
        };
        self.values
            .chunks_exact(self.length)
            .map(|column| dot(column) as f32 / Self::SCALE.powi(2))
            .collect()
    }
}

/// As a power of the start of its series, which vectorizes. It is close while `x` is small beside `POWER`.
#[inline(always)]
pub(crate) fn exp<const POWER: i32>(x: f32) -> f32 {
    let x = x / POWER as f32;
    (1.0 + x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x / 24.0)))).powi(POWER)
}
