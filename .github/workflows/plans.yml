name: Plans
on: [push, pull_request]
jobs:
  plans:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        with:
          models: plans/*.onnx
