#include "io/container.hpp"

#include <openssl/evp.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <fstream>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "base/named.hpp"
#include "base/require.hpp"
#include "io/refusal.hpp"

namespace brisknet::io {
namespace {

static_assert(std::endian::native == std::endian::little, "as the file's numbers are");

// The limits of python/brisknet/_io/_files/container.py.
constexpr double largest_header = 1 << 25;
constexpr double largest_file = Index{1} << 35;

constexpr Index length_bytes = 8;     // which give the length of the header
constexpr Index opening_bytes = 256;  // where to look for a signature if that length is absurd

struct TensorType {
  std::string_view name;
  std::string_view numpy_name;
  Index bytes;
};
constexpr TensorType tensor_types[] = {
    {"BOOL", "bool", 1}, {"U8", "uint8", 1},    {"I8", "int8", 1},     {"U16", "uint16", 2},
    {"I16", "int16", 2}, {"U32", "uint32", 4},  {"I32", "int32", 4},   {"U64", "uint64", 8},
    {"I64", "int64", 8}, {"F16", "float16", 2}, {"F32", "float32", 4}, {"F64", "float64", 8},
};

[[noreturn]] void refuse_broken(const std::string& cause) {
  throw Refusal(cause + ". Copy it again in binary mode, or restore a backup.");
}

/// One stream serves throughout, since a checkpoint may replace the file meanwhile.
class File {
 public:
  explicit File(const std::filesystem::path& path) {
    std::error_code error;
    if (!std::filesystem::is_regular_file(path, error)) {  // opening a pipe would wait
      throw Refusal("cannot be opened: " + (error ? error.message() : "it is not a file") + ".");
    }
    stream_.open(path, std::ios::binary | std::ios::ate);
    if (!stream_)
      throw Refusal("cannot be opened: " + std::generic_category().message(errno) + ".");
    size_ = stream_.tellg();
  }

  [[nodiscard]] Index size() const { return size_; }

  void read(Index start, Index count, void* to) {
    if (count > 0 && !stream_.seekg(start).read(static_cast<char*>(to), count))
      refuse_broken("could not be read to its end");
  }

  /// Stops at the end of the file.
  std::string text(Index start, Index count) {
    std::string found(std::min(count, size_ - start), '\0');
    read(start, std::ssize(found), found.data());
    return found;
  }

  void require_size(double claimed) const {
    if (claimed > largest_file) {
      refuse_broken("was altered or damaged: it claims " + with_commas(claimed) +
                    " bytes, and the limit is " + with_commas(largest_file));
    }
    if (const auto size = static_cast<double>(size_); size < claimed) {
      refuse_broken("is truncated: it has " + with_commas(size) + " bytes of at least " +
                    with_commas(claimed));
    }
  }

 private:
  std::ifstream stream_;
  Index size_ = 0;
};

/// Enough to tell a broken model file from a file that never was one.
bool has_signature(std::string_view header) {
  return header.find(R"("brisknet":)") != std::string_view::npos ||
         header.find(R"({\"format\":)") != std::string_view::npos;
}

std::string read_header(File& file) {
  if (file.size() <= length_bytes) {
    refuse_broken("has only " + std::to_string(file.size()) +
                  " bytes, so it is truncated or not a brisknet model file");
  }
  std::uint64_t stated = 0;
  file.read(0, length_bytes, &stated);
  const auto length = static_cast<double>(stated);
  const bool is_absurd = length > largest_header;
  std::string header =
      file.text(length_bytes, (is_absurd ? 0 : static_cast<Index>(stated)) + opening_bytes);
  const bool is_cut_short =
      !is_absurd && std::string_view(R"({"__metadata__":{"brisknet":)").starts_with(header);
  if (!has_signature(header) && !is_cut_short) {
    throw Refusal(
        "is not a brisknet model file. It must be what Network.save wrote; for an ONNX model, "
        "that is brisknet.from_onnx(path).save(new_path) in Python.");
  }
  if (is_absurd) {
    refuse_broken("was altered or damaged: it claims a header of " + with_commas(length) +
                  " bytes, and the limit is " + with_commas(largest_header));
  }
  file.require_size(length_bytes + length);
  header.resize(stated);
  return header;
}

/// Where a tensor's bytes lie, counted from the end of the header.
struct Extent {
  Index begin;
  Index end;
  Tensor* tensor;
};

Extent describe_tensor(const Json& entry, Tensor& tensor) {
  const TensorType& type = find_named(tensor_types, as_text(entry.at("dtype")), "type");
  tensor.type = type.numpy_name;
  auto bytes = static_cast<double>(type.bytes);
  for (const Json& extent : as_list(entry.at("shape"))) {
    tensor.shape.push_back(as_integer(extent));
    bytes *= static_cast<double>(tensor.shape.back());
  }
  const Json::array_t& offsets = as_list(entry.at("data_offsets"));
  require(offsets.size() == 2, "a tensor needs two offsets");
  const Extent extent{as_integer(offsets[0]), as_integer(offsets[1]), &tensor};
  require(static_cast<double>(extent.end - extent.begin) == bytes,
          "a tensor's bytes do not fit its shape");
  return extent;
}

Tensors read_tensors(File& file, const Json& header, Index start) {
  Tensors tensors;
  std::vector<Extent> extents;
  for (const auto& [name, entry] : as_object(header)) {
    if (name != "__metadata__") extents.push_back(describe_tensor(entry, tensors[name]));
  }
  // Tensors that overlapped could claim any multiple of the file's size.
  std::ranges::sort(extents, {}, [](const Extent& e) { return std::pair(e.begin, e.end); });
  Index end = 0;
  for (const Extent& extent : extents) {
    file.require_size(static_cast<double>(start) + static_cast<double>(extent.end));
    require(extent.begin == std::exchange(end, extent.end), "its tensors do not lie end to end");
  }
  if (const Index extra = file.size() - start - end; extra > 0) {
    refuse_broken("was altered: " + with_commas(static_cast<double>(extra)) +
                  " bytes follow its end");
  }
  for (const Extent& extent : extents) {
    Buffer<std::byte>& bytes = extent.tensor->bytes;
    bytes.reserve(extent.end - extent.begin);
    file.read(start + extent.begin, bytes.size(), bytes.data());
  }
  return tensors;
}

Container unpack(File& file) {
  const std::string header_text = read_header(file);
  const Json header = parse_json(header_text);
  const std::string& text = as_text(header.at("__metadata__").at("brisknet"));
  Json record = parse_json(text);
  const Index format = as_integer(record.at("format"), 1);
  if (format > newest_format) {
    throw Refusal("has the newer format " + std::to_string(format) +
                  ", and this release reads up to format " + std::to_string(newest_format) +
                  ". Upgrade brisknet.");
  }
  if (format < newest_format) return {format, std::move(record)};

  Tensors tensors = read_tensors(file, header, length_bytes + std::ssize(header_text));
  const auto stated = tensors.extract("sha256");
  if (!stated || stated.mapped().type != "uint8" ||
      !std::ranges::equal(stated.mapped().as<unsigned char>(), checksum(text, tensors))) {
    refuse_broken("was altered or damaged: its checksum does not match");
  }
  return {format, std::move(record), std::move(tensors)};
}

[[noreturn]] void refuse_header(const std::string& cause) {
  refuse_broken("was altered or damaged: its header cannot be read (" + shortened(cause, 200) +
                ")");
}

}  // namespace

Container read_container(const std::filesystem::path& path) {
  File file(path);
  try {
    return unpack(file);
  } catch (const Json::parse_error& error) {  // whose message may quote bytes that are no text
    // Python allows half a surrogate pair in a string.
    if (cause_of(error).find("invalid string: surrogate") != std::string::npos)
      throw Refusal("holds a name that is not valid Unicode. Rename it, and save the model again.");
    refuse_header("it is not valid JSON");
  } catch (const Json::exception& error) {
    refuse_header(cause_of(error));
  } catch (const std::invalid_argument& error) {
    refuse_header(error.what());
  }
}

Checksum checksum(std::string_view record, const Tensors& tensors) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  bool works = context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) == 1;
  const auto add = [&](const auto& bytes) {
    works = works && EVP_DigestUpdate(context.get(), bytes.data(), bytes.size()) == 1;
  };
  add(record);
  for (const auto& [name, tensor] : tensors) {
    add('\0' + name + '\0' + tensor.type + '\0' + joined(tensor.shape) + '\0');
    add(tensor.bytes);
  }
  Checksum digest{};
  if (!works || EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) != 1)
    throw Refusal("cannot be checked: OpenSSL offers no SHA-256. Check its configuration.");
  return digest;
}

std::string joined(const Shape& shape) {
  std::string text;
  for (const Index extent : shape)
    text.append(text.empty() ? "" : ",").append(std::to_string(extent));
  return text;
}

}  // namespace brisknet::io
