format: jb-book
root: index
parts:
  - caption: Moving data
    numbered: 1
    chapters:
      - file: 01-strides
      - file: 02-blocking
      - file: 03-reorder
      - file: 04-concat
      - file: 05-shuffle
  - caption: Computing
    numbered: 1
    chapters:
      - file: 06-broadcast
      - file: 07-fusion
      - file: 08-number-formats
      - file: 09-quantization
  - caption: Multiplying
    numbered: 1
    chapters:
      - file: 10-matmul
      - file: 11-brgemm
      - file: 12-exact-tests
      - file: 13-convolution
      - file: 14-gpu
  - caption: Two networks
    numbered: 1
    chapters:
      - file: 15-see
      - file: 16-speak
  - caption: Measurements
    chapters:
      - file: performance
      - file: reading-a-log
  - caption: Library
    chapters:
      - file: api/tensors
      - file: api/reorder
      - file: api/concat
      - file: api/shuffle
      - file: api/binary
      - file: api/quantization
      - file: api/quantization-plots
      - file: api/gguf
      - file: api/matmul
      - file: api/conv
      - file: api/plans
      - file: api/opencl
      - file: api/testing
      - file: api/strategies
      - file: api/reference
      - file: api/cli
      - file: api/benchdnn
