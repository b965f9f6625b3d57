/* lines COUNT: prints short and long lines of this rank's letter, through stdio's block buffering. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    static char letters[100000];
    memset(letters, 'a' + atoi(getenv("PMI_RANK")), sizeof letters);
    for (int line = 0; line < atoi(argv[1]); line++)
        printf("%d %.*s\n", line, line % 100 == 99 ? (int)sizeof letters : 300, letters);
    return 0;
}
