// The target "qemu:BOARD": ssh or a serial line to an emulated board, which also supplies its
// kernel's files.
#include "link/deploy.h"
#include "link/emulated/boards.h"
#include "link/emulated/image.h"
#include "link/serial.h"

namespace boardtap::link {
namespace {

class QemuLink : public Link {
 public:
  QemuLink(const std::string& board, std::chrono::seconds timeout, const Options& options)
      : options_(options),
        board_(use_board(board, options)),
        transport_(
            board_.console.empty()
                ? start_agent_by_ssh(board_.login(), "qemu:" + board, timeout, options)
                : start_agent_by_serial({board_.console}, "qemu:" + board, timeout, options)) {}

  int from_agent() const override { return transport_->from_agent(); }
  int to_agent() const override { return transport_->to_agent(); }
  std::string last_words() override { return transport_->last_words(); }
  // It has no cable to be pulled out.
  Traits traits() const override { return {.is_slow = transport_->traits().is_slow}; }

  std::optional<std::filesystem::path> kernel_config() override {
    if (board_.has_own_kernel) return std::nullopt;
    return board_.files / "config";
  }
  std::optional<std::filesystem::path> vmlinux(bool fetch) override {
    if (board_.has_own_kernel) return std::nullopt;
    return find_vmlinux(board_.name, board_.files, fetch, options_);
  }
  std::optional<std::filesystem::path> modules(bool fetch) override {
    if (board_.has_own_kernel) return std::nullopt;
    return find_modules(board_.name, board_.files, fetch, options_);
  }

 private:
  Options options_;
  BoardInUse board_;
  std::unique_ptr<Link> transport_;
};

}  // namespace

std::unique_ptr<Link> connect_qemu(const std::string& board, const Options& options) {
  return std::make_unique<QemuLink>(board, connect_timeout(std::chrono::minutes(2)), options);
}

}  // namespace boardtap::link
