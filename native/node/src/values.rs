//! Reads typed arrays and properties from JavaScript, and creates `ArrayBuffer`s for it.

use std::{ffi::c_void, marker::PhantomData, ops::Range, ptr, slice};

use arrow_buffer::{Buffer, MutableBuffer};
use lancewright_file::{Code, Error, Result};
use napi::{
    bindgen_prelude::{FromNapiValue, Object, ToNapiValue, TypeName, ValidateNapiValue},
    check_status, sys,
};

/// Reads a property that lancewright's TypeScript always sets. A missing one is an internal error.
pub fn field<T: FromNapiValue>(object: &Object, name: &str) -> Result<T> {
    optional(object, name)?.ok_or_else(|| Error::internal(format!("{name} is missing")))
}

pub fn optional<T: FromNapiValue>(object: &Object, name: &str) -> Result<Option<T>> {
    object.get(name).map_err(Error::internal)
}

/// Converts plain JavaScript data, which lancewright's TypeScript has validated.
pub fn from_json<T: serde::de::DeserializeOwned>(data: serde_json::Value) -> Result<T> {
    serde_json::from_value(data).map_err(Error::internal)
}

/// A JavaScript typed array of any kind, valid for the current call. Its bytes must be copied
/// before use, because the application may change, share or detach them at any time.
pub struct TypedArray<'env> {
    env: sys::napi_env,
    value: sys::napi_value,
    scope: PhantomData<&'env ()>,
}

impl TypedArray<'_> {
    pub fn element_bytes(&self) -> usize {
        self.info().0
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.with_bytes(<[u8]>::to_vec)
    }

    /// Copies `range`, which counts bytes, into memory that is aligned for any value.
    pub fn copy(&self, range: Range<usize>) -> Result<Buffer> {
        self.copy_mut(range).map(Buffer::from)
    }

    pub fn copy_mut(&self, range: Range<usize>) -> Result<MutableBuffer> {
        self.with_bytes(|bytes| {
            let bytes = bytes.get(range).ok_or_else(too_short)?;
            let mut copy = MutableBuffer::with_capacity(bytes.len());
            copy.extend_from_slice(bytes);
            Ok(copy)
        })
    }

    /// Calls `read` with the array's bytes. `read` must not call into JavaScript, and must validate
    /// only what it has copied, because shared memory can change meanwhile.
    pub fn with_bytes<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        let (_, data, bytes) = self.info();
        if bytes == 0 {
            return read(&[]);
        }
        // SAFETY: N-API has just given this address and length, offset included, and no JavaScript
        // runs on this thread before `read` returns, so the memory is neither freed nor detached.
        // Another thread may write to shared memory, which changes the bytes but not their extent.
        read(unsafe { slice::from_raw_parts(data, bytes) })
    }

    /// The size of one element, the address of the first element, and the array's length in bytes.
    fn info(&self) -> (usize, *const u8, usize) {
        let (mut kind, mut length, mut data) = (0, 0, ptr::null_mut());
        // SAFETY: the handle belongs to the current call, and the out-pointers are valid or null.
        // For a value of another kind the call fails and leaves the length at 0.
        unsafe {
            let (buffer, offset) = (ptr::null_mut(), ptr::null_mut());
            sys::napi_get_typedarray_info(
                self.env,
                self.value,
                &mut kind,
                &mut length,
                &mut data,
                buffer,
                offset,
            )
        };
        let element_bytes = match kind {
            sys::TypedarrayType::int8_array..=sys::TypedarrayType::uint8_clamped_array => 1,
            sys::TypedarrayType::int32_array..=sys::TypedarrayType::float32_array => 4,
            sys::TypedarrayType::float64_array..=sys::TypedarrayType::biguint64_array => 8,
            _ => 2,
        };
        (element_bytes, data.cast(), length * element_bytes)
    }
}

impl FromNapiValue for TypedArray<'_> {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> napi::Result<Self> {
        Ok(Self { env, value, scope: PhantomData })
    }
}

impl TypeName for TypedArray<'_> {
    fn type_name() -> &'static str {
        "TypedArray"
    }

    fn value_type() -> napi::ValueType {
        napi::ValueType::Object
    }
}

impl ValidateNapiValue for TypedArray<'_> {}

pub fn too_short() -> Error {
    malformed("a buffer is shorter than its array, or was transferred during the write")
}

pub fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidValue, format!("The columnar data is malformed: {cause}."))
}

/// Converts to a new `ArrayBuffer` that holds a copy of these pieces, concatenated.
pub struct CopiedBuffer(pub Vec<Buffer>);

impl ToNapiValue for CopiedBuffer {
    unsafe fn to_napi_value(env: sys::napi_env, pieces: Self) -> napi::Result<sys::napi_value> {
        let length = pieces.0.iter().map(Buffer::len).sum();
        let (mut data, mut value) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the caller gives a live environment, and the out-pointers are valid.
        check_status!(unsafe { sys::napi_create_arraybuffer(env, length, &mut data, &mut value) })?;
        let mut at = data.cast::<u8>();
        for piece in pieces.0.iter().filter(|piece| !piece.is_empty()) {
            // SAFETY: the new buffer is as long as all pieces together, and nothing else has it
            // yet.
            unsafe {
                ptr::copy_nonoverlapping(piece.as_ptr(), at, piece.len());
                at = at.add(piece.len());
            }
        }
        Ok(value)
    }
}

/// Converts to an external `ArrayBuffer` over a range of this memory, without copying. The memory
/// is freed when the buffer is collected. The buffer cannot be transferred to another thread.
pub struct ExternalBuffer(pub MutableBuffer, pub Range<usize>);

impl ToNapiValue for ExternalBuffer {
    unsafe fn to_napi_value(
        env: sys::napi_env,
        Self(memory, range): Self,
    ) -> napi::Result<sys::napi_value> {
        unsafe extern "C" fn free(_: sys::napi_env, _: *mut c_void, owner: *mut c_void) {
            // SAFETY: Node calls this once, with the pointer that was made from a box below.
            drop(unsafe { Box::from_raw(owner.cast::<MutableBuffer>()) });
        }

        let (owner, mut value) = (Box::into_raw(Box::new(memory)), ptr::null_mut());
        // SAFETY: the caller gives a live environment. The box is the memory's only owner, and is
        // freed by `free` alone, unless the runtime has refused it without keeping it.
        unsafe {
            let bytes = &mut (*owner).as_slice_mut()[range.clone()];
            let (data, length) = (bytes.as_mut_ptr().cast(), bytes.len());
            let status = sys::napi_create_external_arraybuffer(
                env,
                data,
                length,
                Some(free),
                owner.cast(),
                &mut value,
            );
            // Electron forbids external buffers, so the bytes are copied there.
            if status == sys::Status::napi_no_external_buffers_allowed {
                let bytes =
                    Buffer::from(*Box::from_raw(owner)).slice_with_length(range.start, length);
                return CopiedBuffer::to_napi_value(env, CopiedBuffer(vec![bytes]));
            }
            check_status!(status)?;
        }
        Ok(value)
    }
}
