/* A model's transcript, for reading. */
#pragma once

/* Prints whole JSON lines as indented text, whatever their keys. A line that is no JSON object is printed as it is. */
void transcript_print(const char *lines);
