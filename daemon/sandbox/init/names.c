/* A DNS server with no way out of its own. A host that the gateway leads to gets a loopback address, from which the
 * relay carries connections, so a program needs to know of no proxy. Any other name does not exist. */
#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <resolv.h>
#include <strings.h>

#include "sandbox/init/init.h"

#define FIRST_ADDRESS 0x7f4d0101U /* 127.77.1.1 */
#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

int names_fd = -1;
static char *names[SANDBOX_NAME_LIMIT];
static uint32_t name_count;

bool names_open(void) {
    struct sockaddr_in address = {AF_INET, htons(NS_DEFAULTPORT), {inet_addr(SANDBOX_NAME_SERVER)}, {0}};

    if (names_fd >= 0)
        return true;
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* The project's own name server may then take the port on all other addresses. */
    (void) setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (fd >= 0 && bind(fd, (struct sockaddr *) &address, sizeof address) == 0)
        names_fd = fd;
    else if (fd >= 0)
        close(fd);
    return names_fd >= 0;
}

static ns_rcode name_find(const char *name, struct in_addr *ret_address) {
    uint32_t index = 0;

    while (index < name_count && strcasecmp(names[index], name) != 0)
        index++;
    ret_address->s_addr = htonl(FIRST_ADDRESS + index);
    if (index < name_count)
        return ns_r_noerror;
    if (name[strspn(name, NAME_BYTES)] || !relay_reaches(name))
        return ns_r_nxdomain;
    char *copy = index < SANDBOX_NAME_LIMIT ? strdup(name) : NULL;
    if (!copy || !relay_carry(*ret_address, copy)) {
        free(copy);
        return ns_r_servfail;
    }
    names[name_count++] = copy;
    return ns_r_noerror;
}

void names_answer(void) {
    /* The question's name, type A, class IN, a minute to live, and four bytes. */
    static const unsigned char record[] = {NS_CMPRSFLGS, NS_HFIXEDSZ, 0, ns_t_a, 0, ns_c_in, 0, 0, 0, 60, 0, 4};
    union {
        HEADER head;
        unsigned char bytes[NS_PACKETSZ + sizeof record + sizeof(struct in_addr)];
    } packet;
    struct sockaddr_in client;
    struct in_addr address;
    char name[NS_MAXDNAME];

    ssize_t size =
        recvfrom(names_fd, packet.bytes, NS_PACKETSZ, 0, (struct sockaddr *) &client, &(socklen_t){sizeof client});
    if (size < NS_HFIXEDSZ || packet.head.qr)
        return;
    int used = dn_expand(packet.bytes, packet.bytes + size, packet.bytes + NS_HFIXEDSZ, name, sizeof name);
    if (used < 0 || NS_HFIXEDSZ + used + NS_QFIXEDSZ > size)
        return;

    unsigned char *end = packet.bytes + NS_HFIXEDSZ + used + NS_QFIXEDSZ;
    int type = end[-4] << 8 | end[-3];
    ns_rcode code = type == ns_t_a || type == ns_t_aaaa ? name_find(name, &address) : ns_r_nxdomain;
    bool answers = code == ns_r_noerror && type == ns_t_a;
    packet.head = (HEADER){.id = packet.head.id,
                           .rd = packet.head.rd,
                           .qr = 1,
                           .ra = 1,
                           .rcode = code,
                           .qdcount = htons(1),
                           .ancount = htons(answers)};
    if (answers)
        end = mempcpy(mempcpy(end, record, sizeof record), &address, sizeof address);
    (void) sendto(names_fd, packet.bytes, (size_t) (end - packet.bytes), 0, (struct sockaddr *) &client, sizeof client);
}
