format: jb-book
root: index
parts:
  - caption: I. Moving data
    numbered: 1
    chapters:
      - file: 01-strides
      - file: 02-blocking
      - file: 03-reorder
      - file: 04-concat
      - file: 05-shuffle
  - caption: II. Computing on the way
    numbered: 1
    chapters:
      - file: 06-broadcast
      - file: 07-fusion
      - file: 08-number-formats
      - file: 09-quantization
  - caption: III. Multiplying
    numbered: 1
    chapters:
      - file: 10-matmul
      - file: 11-brgemm
      - file: 12-exact-tests
      - file: 13-convolution
      - file: 14-gpu
  - caption: IV. Two networks
    numbered: 1
    chapters:
      - file: 15-see
      - file: 16-speak
  - caption: Appendices
    chapters:
      - file: performance
      - file: reading-a-log
      - file: explorers
      - file: questions
      - file: onednn
      - file: glossary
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
      - file: api/threads
      - file: api/interop
      - file: api/limits
      - file: api/testing
      - file: api/strategies
      - file: api/reference
      - file: api/cli
      - file: api/benchdnn
