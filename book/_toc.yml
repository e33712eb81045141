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
  - caption: Measurements
    chapters:
      - file: performance
  - caption: Library
    chapters:
      - file: api/tensors
      - file: api/reorder
      - file: api/concat
      - file: api/shuffle
      - file: api/binary
      - file: api/plans
      - file: api/testing
      - file: api/reference
      - file: api/cli
