#pragma once

#include <stdexcept>
#include <string>

namespace diag {

class LibraryError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A shared library loaded at run time. It is never unloaded: vendor libraries leave threads behind.
class Library {
 public:
  explicit Library(const std::string& name);  // throws LibraryError
  // The file that the loader chose.
  std::string path() const;

  // Leaves `function` null if the library lacks the symbol.
  template <class Function>
  void find(const char* symbol, Function*& function) const {
    function = reinterpret_cast<Function*>(address_of(symbol));
  }

  template <class Function>
  void require(const char* symbol, Function*& function) const {
    find(symbol, function);
    if (function == nullptr) throw LibraryError(path() + " has no symbol " + symbol);
  }

 private:
  void* address_of(const char* symbol) const;
  void* handle_;
};

// Makes every library now loaded stay, however often its owner closes it.
void keep_loaded_libraries();

}  // namespace diag
