// Takes the place of glibc's message catalogs in the agent's link (cmake/agents.cmake).
extern "C" const char* boardtap_untranslated(const char* /*domain*/, const char* message,
                                             int /*category*/) {
  return message;
}
