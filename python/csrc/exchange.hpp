#pragma once

#include <functional>
#include <optional>

#include "dtpack/exchange.hpp"
#include "python/csrc/exchange_arrays.hpp"
#include "python/csrc/request.hpp"

namespace dtpack::python {

/// Python's `Exchange`. It keeps the arrays that it was set up with for as long as it lives, and
/// those of a run for as long as that may use them.
class BoundExchange : public Waitable {
 public:
  /// `call` has borrowed `views` from `arrays`. `set_up` is collective, and runs without the GIL.
  /// `field` is for regions: the address that their offsets count from.
  BoundExchange(const Communicator& comm, CallArguments& call, ExchangeArrays arrays,
                const ExchangeViews& views, const std::function<Exchange(const Comm&)>& set_up,
                const void* field = nullptr);
  BoundExchange(BoundExchange&&) = default;
  ~BoundExchange() override;  // NOLINT(*-exception-escape): only for lack of memory

  [[nodiscard]] BoundExchange reversed(nb::handle op);

  // A side that is None has the arrays of the set-up. A halo's fields come as `held` when they
  // are given by position.

  void start(nb::handle held, nb::handle wanted, nb::handle fields, nb::handle stream);
  void run(nb::handle held, nb::handle wanted, nb::handle fields, nb::handle timeout,
           nb::handle stream);
  [[noreturn]] void refuse_start(const Refusal& refusal);

  void wait(nb::handle timeout, nb::handle stream);
  bool test();

 private:
  void finish_for_peers() override { wait(nb::none(), nb::none()); }
  /// Only the constructor sees none.
  Exchange& library() { return exchange_.value(); }  // NOLINT(*-unchecked-optional-access)

  /// A run's first argument, by whichever name it has come.
  nb::handle first_argument(const char* name, nb::handle held, nb::handle fields);
  [[nodiscard]] CallArguments make_call(const char* name, nb::handle held, nb::handle wanted,
                                        nb::handle stream) const;
  /// It gives views only for arrays other than those of the set-up.
  std::optional<ExchangeViews> borrow_for_run(CallArguments& call, nb::handle held,
                                              nb::handle wanted, nb::handle stream);
  ExchangeViews borrow_as_set_up(CallArguments& call, const ExchangeArrays& arrays) const;
  ExchangeViews borrow_others(CallArguments& call, nb::handle held, nb::handle wanted) const;
  /// The caller has `ExclusiveUse`.
  void launch(CallArguments& call, const std::optional<ExchangeViews>& others);
  template <class Step>
  bool complete(const Step& step);
  void keep_for_next_run(Arrays used);

  ExchangeArrays given_;
  const void* field_;
  Arrays arrays_;    ///< As the set-up borrowed them.
  Arrays running_;   ///< As the last start borrowed them, with its stream.
  Arrays last_run_;  ///< The same once that run has ended, if they are the set-up's and all plain.
  bool runs_on_others_ = false;
  std::optional<Exchange> exchange_;
};

/// Adds `redistribute` and `halo`.
void bind_patterns(nb::module_& module);

}  // namespace dtpack::python
