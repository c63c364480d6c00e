//! Devices and the tensors that live on them.

use tegula::{Device, ErrorKind, Tensor, View, bf16};

use crate::common::devices;

#[test]
fn devices_are_found_by_name() {
    for device in Device::all() {
        assert_eq!(Device::from_name(device.name()).unwrap(), device);
        assert!(!device.description().is_empty());
    }
    assert_eq!(Device::all()[0], Device::best().unwrap());
    let error = Device::from_name("abacus").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Device);
    assert!(error.help().unwrap().contains("`cpu`"), "{error}");
}

#[test]
fn a_tensor_gives_back_its_elements() {
    for device in devices() {
        let mut matrix = Tensor::from_slice(&device, &[1i16, 2, 3, 4, 5, 6], [2, 3]).unwrap();
        assert_eq!((matrix.shape(), matrix.len(), matrix.device()), (&[2, 3][..], 6, &device));
        assert_eq!(matrix.to_vec().unwrap(), [1, 2, 3, 4, 5, 6]);
        matrix.copy_from_slice(&[6, 5, 4, 3, 2, 1]).unwrap();
        assert!(matrix.copy_from_slice(&[0; 7]).is_err());
        assert_eq!(matrix.to_vec().unwrap(), [6, 5, 4, 3, 2, 1]);

        assert_eq!(Tensor::from_slice(&device, &[true], []).unwrap().to_vec().unwrap(), [true]);
        assert_eq!(Tensor::<bf16>::zeros(&device, [3, 0]).unwrap().to_vec().unwrap(), []);
    }
}

#[test]
fn tensors_start_as_aligned_zeros() {
    for device in devices() {
        let page = if device.is_gpu() { 256 } else { 2 << 20 };
        for (length, alignment) in [(0, 64), (1, 64), (1000, 64), ((2 << 20) + 1, page)] {
            let tensor = Tensor::<u8>::zeros(&device, [length]).unwrap();
            assert_eq!(tensor.view().as_ptr().addr() % alignment, 0);
            assert!(tensor.to_vec().unwrap() == vec![0; length]);
        }
    }
}

#[test]
fn impossible_tensors_are_errors() {
    for device in devices() {
        let kind = |shape: &[usize]| Tensor::<f64>::zeros(&device, shape).unwrap_err().kind();
        assert_eq!(kind(&[1 << 30, 1 << 29]), ErrorKind::OutOfMemory);
        assert_eq!(kind(&[1 << 62]), ErrorKind::OutOfMemory);
        assert_eq!(kind(&[1 << 32, 1 << 32]), ErrorKind::Argument);
        assert_eq!(kind(&[usize::MAX, 0]), ErrorKind::Argument);
        assert_eq!(kind(&[1; 9]), ErrorKind::Argument);
        assert!(Tensor::<f64>::zeros(&device, [1 << 40, 1 << 40, 0]).unwrap().is_empty());

        let error = Tensor::from_slice(&device, &[0.0f32; 5], [2, 3]).unwrap_err();
        assert_eq!(error.message(), "the shape [2, 3] has 6 elements, not 5");
    }
    let endless = View::from_slice(&[1u64], []).unwrap().broadcast([1 << 59]).unwrap();
    assert_eq!(endless.to_vec().unwrap_err().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn any_foreign_byte_reads_as_a_valid_bool() {
    let (device, bytes) = (Device::cpu().unwrap(), [0u8, 1, 2, 255]);
    // SAFETY: the four bytes outlive the view, and nothing writes to them.
    let view = unsafe { View::<bool>::from_raw_parts(&device, bytes.as_ptr().cast(), [4], [1]) }.unwrap();
    assert_eq!(view.to_vec().unwrap().into_iter().map(u8::from).collect::<Vec<_>>(), [0, 1, 1, 1]);
}
