#include "git/content/crypt.h"

#include "base/process.h"
#include "base/text.h"
#include "git/objects.h"

bool crypt_is_filter(const char *name) {
    return name && (text_equal(name, "git-crypt") || text_after(name, "git-crypt-"));
}

bool crypt_is_encrypted(const Buffer *blob) {
    static const char mark[] = "\0GITCRYPT";
    return blob->size >= sizeof mark && memcmp(blob->data, mark, sizeof mark) == 0;
}

int crypt_decrypt(const Strings *keys, Buffer *blob, Error *err) {
    SCOPED(memory_release) char *reason = xstrdup("there is no key; set git_crypt_key_file");

    FOR_EACH_STRING (key, keys) {
        SCOPED(memory_release) char *option = xformat("--key-file=%s", key);
        SCOPED(process_result_release) ProcessResult result = {0};
        ProcessRun run = {.process = {.argv = WORDS("git-crypt", "smudge", option), .directory = "/"},
                          .input = blob,
                          .timeout_usec = 10 * USEC_PER_MINUTE,
                          .output_limit = FILE_SIZE_LIMIT};

        int r = process_run(&run, &result, err);
        if (r < 0)
            return r == -ENOENT ? error_set(err, -ENOEXEC, "git-crypt is not installed") : r;
        if (result.status == 0 && !result.timed_out) {
            buffer_release(blob);
            *blob = result.output;
            result.output = (Buffer){0};
            return 0;
        }
        SCOPED(memory_release) char *said = text_last_line(buffer_text(&result.log), result.log.size);
        free(reason);
        reason = xformat("the key does not fit: %s", said);
    }
    return error_set(err, -ENOKEY, "%s", reason);
}
