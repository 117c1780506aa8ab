// Each comment says how often the regions that start on its line run.

int sign(int x) { // 5
    if (x < 0)
        return -1; // 2
    return 1; // 3
}

int main(void) { // 1
    return sign(-2) + sign(-1) + sign(0) + sign(1) + sign(2) - 1;
}
