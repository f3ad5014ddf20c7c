#include <gmp.h>
#include <stdlib.h>

int main(void) {
    mpz_t number;
    mpz_init(number);
    for (int i = 0; i < 4; i++) mpz_fac_ui(number, 500000), mpz_sqrt(number, number), free(mpz_get_str(0, 10, number));
}
