# SimCLR on ImageNet: two views of each image, as floats from 0 to 1.
# ${data}/train has a folder of images for each class.
version: 1
variables: {split: train, batch: 128}
source:
  ImageFolder: {root: "${data}/${split}"}
steps:
  - shuffle
  - map:
      - Decode
      - Views:
          counts: 2
          views:
            views:
              - RandomResizedCrop:
                  size: 224
                  scale: [0.1, 1]
                  interpolation: bicubic
                  antialias: false
              - RandomHorizontalFlip
              - RandomApply:
                  p: 0.8
                  transforms:
                    - ColorJitter: {brightness: 0.8, contrast: 0.8, saturation: 0.8, hue: 0.2}
              - RandomGrayscale: 0.2
              - RandomApply:
                  p: 0.5
                  transforms:
                    - GaussianBlur: {kernel_size: 23, sigma: [0.1, 2.0]}
              - ConvertEltype: float32
              - ToLayout: CHW
  - batch: ${batch}
