/* What to do about a reply whose status is not a success. */
#pragma once

#include "http/client.h"

typedef enum RefusalKind {
    REFUSAL_FINAL,   /* Of this request alone. */
    REFUSAL_PASSING, /* Worth another try. */
    REFUSAL_CREDIT,
    REFUSAL_KEY,
    REFUSAL_UNKNOWN, /* The server knows no such model, or no such path. */
} RefusalKind;

typedef struct Refusal {
    RefusalKind kind;
    char text[320]; /* Printable: the status, and what the server said. */
} Refusal;

/* Takes any body. */
Refusal refusal_read(const HttpReply *reply);
