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
  - caption: Measurements
    chapters:
      - file: performance
  - caption: Library
    chapters:
      - file: api/tensors
      - file: api/reorder
      - file: api/concat
      - file: api/shuffle
      - file: api/plans
      - file: api/testing
      - file: api/reference
      - file: api/cli
