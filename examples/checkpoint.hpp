// The weights in a Hugging Face folder, which has one or more .safetensors files.
#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <ropewalk/ropewalk.hpp>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

namespace example {

using Vector = Kokkos::View<float*>;
using Matrix = Kokkos::View<float**, Kokkos::LayoutRight>;

class Checkpoint {
 public:
  explicit Checkpoint(const std::filesystem::path& folder) {
    if (exists(folder / "model.safetensors")) {
      read_header(folder / "model.safetensors");
      return;
    }
    std::ifstream index(folder / "model.safetensors.index.json");
    if (!index)
      throw std::runtime_error(folder.string() + " has no model.safetensors, or its index");
    const nlohmann::json file_of_each = nlohmann::json::parse(index).at("weight_map");
    for (const std::string& file : std::set<std::string>(file_of_each.begin(), file_of_each.end()))
      read_header(folder / file);
  }

  [[nodiscard]] bool has(const std::string& name) const { return tensors_.contains(name); }

  [[nodiscard]] Matrix matrix(const std::string& name, std::size_t rows,
                              std::size_t columns) const {
    return read<Matrix>(name, rows, columns);
  }

  [[nodiscard]] Vector vector(const std::string& name, std::size_t size) const {
    return read<Vector>(name, size);
  }

 private:
  struct Tensor {
    std::filesystem::path file;
    std::string dtype;
    std::vector<std::size_t> shape;
    std::uint64_t offset;
  };

  /// A file has the length of its header, that header in JSON, and then the tensors' bytes.
  void read_header(const std::filesystem::path& file) {
    std::ifstream stream(file, std::ios::binary);
    std::uint64_t length = 0;
    stream.read(reinterpret_cast<char*>(&length), sizeof(length));
    if (length > std::filesystem::file_size(file) || !stream)
      throw std::runtime_error(file.string() + " holds no tensors; is it a pointer of Git LFS?");
    std::string text(length, ' ');
    stream.read(text.data(), std::ssize(text));
    const nlohmann::json header = nlohmann::json::parse(text);
    for (const auto& item : header.items()) {
      if (item.key() == "__metadata__") continue;
      const nlohmann::json& entry = item.value();
      const std::uint64_t start = entry.at("data_offsets").at(0);
      tensors_[item.key()] = {file, entry.at("dtype"), entry.at("shape"), 8 + length + start};
    }
  }

  template <class View, class... Extents>
  [[nodiscard]] View read(const std::string& name, Extents... extents) const {
    if (!has(name)) throw std::runtime_error("the model has no " + name);
    const Tensor& tensor = tensors_.at(name);
    if (tensor.shape != std::vector<std::size_t>{extents...})
      throw std::runtime_error(name + " does not have the shape that config.json gives");
    View view(name, extents...);
    const auto host = Kokkos::create_mirror_view(view);
    const auto widen = [&]<class Stored>(Stored /*element*/) {
      std::vector<Stored> stored(host.size());
      std::ifstream stream(tensor.file, std::ios::binary);
      stream.seekg(static_cast<std::streamoff>(tensor.offset));
      if (!stream.read(reinterpret_cast<char*>(stored.data()), stored.size() * sizeof(Stored)))
        throw std::runtime_error(tensor.file.string() + " ends before " + name + " does");
      std::copy(stored.begin(), stored.end(), host.data());
    };
    if (tensor.dtype == "BF16") {
      widen(ropewalk::bfloat16());
    } else if (tensor.dtype == "F16") {
      widen(ropewalk::float16());
    } else if (tensor.dtype == "F32") {
      widen(float());
    } else {
      throw std::runtime_error(name + " is " + tensor.dtype + "; it needs to be BF16, F16 or F32");
    }
    Kokkos::deep_copy(view, host);
    return view;
  }

  std::map<std::string, Tensor> tensors_;
};

}  // namespace example
