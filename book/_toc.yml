format: jb-book
root: index
parts:
  - caption: I. Moving data
    numbered: 1
    chapters:
      - file: 01-strides
      - file: 02-vectors
      - file: 03-blocking
      - file: 04-reorder
      - file: 05-concat
      - file: 06-shuffle
  - caption: II. Computing on the way
    numbered: 1
    chapters:
      - file: 07-broadcast
      - file: 08-fusion
      - file: 09-number-formats
      - file: 10-quantization
  - caption: III. Multiplying and summing
    numbered: 1
    chapters:
      - file: 11-matmul
      - file: 12-brgemm
      - file: 13-exact-tests
      - file: 14-convolution
      - file: 15-reductions
      - file: 16-attention
      - file: 17-gpu
  - caption: IV. Two networks
    numbered: 1
    chapters:
      - file: 18-see
      - file: 19-speak
  - caption: Appendices
    chapters:
      - file: performance
      - file: inside-a-product
      - file: reading-a-log
      - file: explorers
      - file: questions
      - file: onednn
      - file: teaching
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
      - file: api/simd
      - file: api/reductions
      - file: api/pool
      - file: api/attention
      - file: api/plans
      - file: api/opencl
      - file: api/threads
      - file: api/interop
      - file: api/limits
      - file: api/exercises
      - file: api/testing
      - file: api/drawing
      - file: api/strategies
      - file: api/reference
      - file: api/cli
      - file: api/benchdnn
