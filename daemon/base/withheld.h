#pragma once

#include "base/redact.h"
