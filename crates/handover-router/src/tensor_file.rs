//! Reads tensors, which are named arrays of numbers, from a file in the safetensors format.
//!
//! Such a file holds the length of its header, the header as JSON, and then the numbers. Each
//! tensor is read straight into its place, since copying a model takes as long as reading it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::Error;
use crate::vectors::Vectors;

const MAX_HEADER_BYTES: u64 = 16 << 20;

/// A `TensorFile` is an open safetensors file whose header has been read.
pub(crate) struct TensorFile {
    file: File,
    header: Metadata,
    /// The position in the file at which the header ends and the numbers begin.
    data_start: u64,
}

impl TensorFile {
    /// Opens a file, and checks that the file is as long as its header says.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let mut file = File::open(path)?;
        let header = read_header(&mut file)?;
        let data_start = file.stream_position()?;

        let data_bytes = file.metadata()?.len() - data_start;
        if data_bytes != header.data_len() as u64 {
            return Err(format!("{} is not whole", path.display()).into());
        }
        Ok(Self {
            file,
            header,
            data_start,
        })
    }

    /// Reads the rows of a tensor. Each row must hold `dimension` 32-bit floats.
    pub fn read(&self, name: &str, dimension: usize) -> Result<Vectors, Error> {
        let tensor = self.find(name);
        let Some(tensor) = tensor.filter(|tensor| has_float_rows(tensor, dimension)) else {
            let message =
                format!("it has no tensor `{name}` of 32-bit floats in rows of {dimension}");
            return Err(message.into());
        };

        let (start, end) = tensor.data_offsets;
        let mut values = vec![0.0_f32; (end - start) / size_of::<f32>()];
        let mut reader = &self.file;
        reader.seek(SeekFrom::Start(self.data_start + start as u64))?;
        reader.read_exact(bytemuck::cast_slice_mut(&mut values))?;

        Ok(Vectors { values, dimension })
    }

    /// Returns `true` if the file has a tensor of this name.
    pub fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// Looks a tensor up by its name. Some models put `bert.` before all of their names.
    fn find(&self, name: &str) -> Option<&TensorInfo> {
        self.header
            .info(name)
            .or_else(|| self.header.info(&format!("bert.{name}")))
    }
}

fn read_header(file: &mut File) -> Result<Metadata, Error> {
    let mut length = [0; size_of::<u64>()];
    file.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length).min(MAX_HEADER_BYTES);

    let mut json = Vec::new();
    file.take(length).read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}

/// Returns `true` if the tensor has at least one row, and each row is `dimension` 32-bit floats.
fn has_float_rows(tensor: &TensorInfo, dimension: usize) -> bool {
    let is_empty = tensor.shape.contains(&0);
    tensor.dtype == Dtype::F32 && tensor.shape.last() == Some(&dimension) && !is_empty
}
