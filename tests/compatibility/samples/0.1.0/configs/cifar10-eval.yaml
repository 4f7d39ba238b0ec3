# Evaluation on CIFAR-10.
# ${data}/test_images.npy is (N, 32, 32, 3) uint8, and test_labels.npy is (N,).
version: 1
variables: {split: test, batch: 128}
source:
  FromArrays:
    image: ${data}/${split}_images.npy
    label: ${data}/${split}_labels.npy
steps:
  - map:
      - Normalize: {mean: [0.4914, 0.4822, 0.4465], std: [0.2023, 0.1994, 0.2010]}
      - ToLayout: CHW
  - batch: ${batch}
