// Runs the models that export.py wrote, with the example kernels linked into the program.
//
//     run_onnx models
#include <onnxruntime_cxx_api.h>

#include <cstdint>
#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include <opwright/onnxruntime.hpp>

namespace {

struct Input {
  const char* name;
  std::vector<float> values;
};

void print_result(Ort::Session& session, std::vector<Input> inputs) {
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  std::vector<const char*> names;
  std::vector<Ort::Value> tensors;
  for (auto& [name, values] : inputs) {
    const auto length = static_cast<int64_t>(values.size());
    names.push_back(name);
    tensors.push_back(Ort::Value::CreateTensor(cpu, values.data(), values.size(), &length, 1));
  }

  const auto output = session.GetOutputNameAllocated(0, Ort::AllocatorWithDefaultOptions());
  const char* output_name = output.get();
  const auto results =
      session.Run(Ort::RunOptions(), names.data(), tensors.data(), names.size(), &output_name, 1);
  for (size_t i = 0; i < results[0].GetTensorTypeAndShapeInfo().GetElementCount(); ++i) {
    std::cout << ' ' << results[0].GetTensorData<float>()[i];
  }
  std::cout << '\n';
}

void run_models(const std::string& folder) {
  const Ort::Env environment;
  Ort::SessionOptions options;
  opwright::register_onnx_ops(options, OrtGetApiBase());

  const auto run = [&](const std::string& name, const std::vector<Input>& inputs) {
    Ort::Session session(environment, (folder + "/" + name + ".onnx").c_str(), options);
    std::cout << name << ':';
    print_result(session, inputs);
  };
  run("sum", {{"x", {10, 20, 30}}, {"y", {100, 200, 300}}});
  run("biased_relu", {{"x", {10, -20, -30, 40}}});
  run("quantized_offset", {{"x", {1, 2}}});
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: run_onnx <folder of models>\n";
    return 2;
  }
  try {
    run_models(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
